-- Train a small convolutional network with batch normalisation on the UCI digits.
require 'nn'
require 'optim'

torch.manualSeed(3)

local digits = torch.load('../digits/digits.t7')
local images = digits.data:double():div(16):view(-1, 1, 8, 8)
local labels = digits.labels:long()
local nTrain = 1500

local model = nn.Sequential()
model:add(nn.SpatialConvolution(1, 8, 3, 3, 1, 1, 1, 1))
model:add(nn.SpatialBatchNormalization(8)):add(nn.ReLU(true))
model:add(nn.SpatialMaxPooling(2, 2, 2, 2))
model:add(nn.SpatialConvolution(8, 16, 3, 3, 1, 1, 1, 1))
model:add(nn.SpatialBatchNormalization(16)):add(nn.ReLU(true))
model:add(nn.View(16 * 4 * 4)):add(nn.Dropout(0.25)):add(nn.Linear(16 * 4 * 4, 10))
print(tostring(model))

local criterion = nn.CrossEntropyCriterion()
local params, gradParams = model:getParameters()
local config = {learningRate = 0.05, momentum = 0.9, dampening = 0, nesterov = true, weightDecay = 1e-4}

local x, y
local function feval()
   gradParams:zero()
   local scores = model:forward(x)
   local loss = criterion:forward(scores, y)
   model:backward(x, criterion:backward(scores, y))
   return loss, gradParams
end

for epoch = 1, 5 do
   local batches = torch.randperm(nTrain):long():split(50)
   local total = 0
   for _, batch in ipairs(batches) do
      x, y = images:index(1, batch), labels:index(1, batch)
      local _, losses = optim.sgd(feval, params, config)
      total = total + losses[1]
   end
   print(string.format('epoch %d  loss %.6f', epoch, total / #batches))
end

model:evaluate()
local confusion = optim.ConfusionMatrix({0, 1, 2, 3, 4, 5, 6, 7, 8, 9})
confusion:batchAdd(model:forward(images[{{nTrain + 1, -1}}]), labels[{{nTrain + 1, -1}}])
print(tostring(confusion))
