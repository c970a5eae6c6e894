-- A training step of a character-level LSTM, by SGD with momentum.
require 'nngraph'
require 'optim'

-- {one-hot letter, c1, h1, c2, h2} becomes {log probabilities, c1, h1, c2, h2}.
local function lstm_step(letters, units, layers)
  local inputs, states = {nn.Identity()()}, {}
  local x, width = inputs[1], letters
  for layer = 1, layers do
    local c, h = nn.Identity()(), nn.Identity()()
    local sums = nn.CAddTable(){nn.Linear(width, 4 * units)(x), nn.Linear(units, 4 * units)(h)}
    local write, keep, show, news = nn.SplitTable(2)(nn.Reshape(4, units)(sums)):split(4)
    local written = nn.CMulTable(){nn.Sigmoid()(write), nn.Tanh()(news)}
    local cell = nn.CAddTable(){nn.CMulTable(){nn.Sigmoid()(keep), c}, written}
    x, width = nn.CMulTable(){nn.Sigmoid()(show), nn.Tanh()(cell)}, units
    inputs[2 * layer], inputs[2 * layer + 1], states[2 * layer - 1], states[2 * layer] = c, h, cell, x
  end
  return nn.gModule(inputs, {nn.LogSoftMax()(nn.Linear(units, letters)(x)), unpack(states)})
end

return function()
  local batch, steps, units, layers, letters = 50, 50, 128, 2, 65
  torch.setdefaulttensortype('torch.FloatTensor')
  local prototype = lstm_step(letters, units, layers)
  local params, gradients = prototype:getParameters()
  local criterion, text = nn.ClassNLLCriterion(), torch.LongTensor(steps + 1, batch):random(letters)
  local clones, one_hot, zeros = {}, {}, {}
  for t = 1, steps do
    clones[t] = prototype:clone('weight', 'bias', 'gradWeight', 'gradBias')
    one_hot[t] = torch.eye(letters):index(1, text[t])
  end
  for i = 1, 2 * layers do zeros[i] = torch.zeros(batch, units) end

  local function feval()
    gradients:zero()
    local inputs, state, back, loss = {}, zeros, zeros, 0
    for t, clone in ipairs(clones) do
      inputs[t] = {one_hot[t], unpack(state)}
      state = {unpack(clone:forward(inputs[t]), 2)}
      loss = loss + criterion:forward(clone.output[1], text[t + 1])
    end
    for t = steps, 1, -1 do
      local wanted = {criterion:backward(clones[t].output[1], text[t + 1]), unpack(back)}
      back = {unpack(clones[t]:backward(inputs[t], wanted), 2)}
    end
    return loss, gradients
  end

  local config = {learningRate = 0.002, momentum = 0.9, dampening = 0}
  return function() optim.sgd(feval, params, config) end
end
