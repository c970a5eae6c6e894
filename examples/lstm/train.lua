-- Learn a few lines by heart with a character-level LSTM, and recite them.
require 'nngraph'
require 'optim'

torch.manualSeed(5)
local units, steps, batchSize = 48, 16, 12

local text = io.open('text.txt'):read('*a')
local letters, codeOf, codes = {}, {}, torch.LongTensor(#text)
for i = 1, #text do
   local letter = text:sub(i, i)
   if not codeOf[letter] then
      letters[#letters + 1] = letter
      codeOf[letter] = #letters
   end
   codes[i] = codeOf[letter]
end

-- One step in time: {letter, cell, hidden} becomes {prediction, cell, hidden}.
local x, c, h = nn.Identity()(), nn.Identity()(), nn.Identity()()
local sums = nn.CAddTable()({nn.LookupTable(#letters, 4 * units)(x), nn.Linear(units, 4 * units)(h)})
local write, keep, show, news = nn.SplitTable(2)(nn.Reshape(4, units, true)(sums)):split(4)
local kept = nn.CMulTable()({nn.Sigmoid()(keep), c})
local written = nn.CMulTable()({nn.Sigmoid()(write), nn.Tanh()(news)})
local nextC = nn.CAddTable()({kept, written})
local nextH = nn.CMulTable()({nn.Sigmoid()(show), nn.Tanh()(nextC)})
local prediction = nextH - nn.Linear(units, #letters) - nn.LogSoftMax()
local lstm = nn.gModule({x, c, h}, {prediction, nextC, nextH})

-- Each step has its own clone, to remember its activations. All share the parameters.
local params, gradParams = lstm:getParameters()
local clones = {}
for t = 1, steps do clones[t] = lstm:clone('weight', 'bias', 'gradWeight', 'gradBias') end
local criterion = nn.ClassNLLCriterion()
local zeros = torch.zeros(batchSize, units)

local function feval()
   gradParams:zero()
   local starts = torch.LongTensor(batchSize):random(#text - steps)
   local inputs, loss = {{codes:index(1, starts), zeros, zeros}}, 0
   for t = 1, steps do
      local output, following = clones[t]:forward(inputs[t]), codes:index(1, starts + t)
      loss = loss + criterion:forward(output[1], following) / steps
      inputs[t + 1] = {following, output[2], output[3]}
   end
   local back = {nil, zeros, zeros}
   for t = steps, 1, -1 do
      local gradPrediction = criterion:backward(clones[t].output[1], inputs[t + 1][1])
      back = clones[t]:backward(inputs[t], {gradPrediction, back[2], back[3]})
   end
   return loss, gradParams:clamp(-5, 5)
end

local config = {learningRate = 0.02}
for iteration = 1, 150 do
   local _, losses = optim.adam(feval, params, config)
   if iteration % 25 == 0 then print(string.format('iteration %3d  loss %.5f', iteration, losses[1])) end
end

local recited = 'the fe'
local state = {nil, torch.zeros(1, units), torch.zeros(1, units)}
for i = 1, 106 do
   local code = torch.LongTensor({codeOf[recited:sub(i, i)]})
   state = lstm:forward({code, state[2]:clone(), state[3]:clone()})
   local _, likeliest = state[1]:max(2)
   if i == #recited then recited = recited .. letters[likeliest[1][1]] end
end
print(recited)
