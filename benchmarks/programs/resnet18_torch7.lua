-- A training step of ResNet-18, by SGD with momentum.
require 'nn'
require 'optim'

local function convolution(planes, width, size, stride)
  local pad = math.floor(size / 2)
  local layer = nn.SpatialConvolution(planes, width, size, size, stride, stride, pad, pad):noBias()
  return nn.Sequential():add(layer):add(nn.SpatialBatchNormalization(width))
end

local function block(planes, width)
  local stride = width / planes
  local main = convolution(planes, width, 3, stride):add(nn.ReLU(true)):add(convolution(width, width, 3, 1))
  local shortcut = stride == 1 and nn.Identity() or convolution(planes, width, 1, stride)
  return nn.Sequential():add(nn.ConcatTable():add(main):add(shortcut)):add(nn.CAddTable(true)):add(nn.ReLU(true))
end

return function()
  local batch, side = 8, 224
  torch.setdefaulttensortype('torch.FloatTensor')
  local model = convolution(3, 64, 7, 2):add(nn.ReLU(true)):add(nn.SpatialMaxPooling(3, 3, 2, 2, 1, 1))
  for _, width in ipairs{64, 128, 256, 512} do
    model:add(block(math.max(width / 2, 64), width)):add(block(width, width))
  end
  model:add(nn.SpatialAveragePooling(side / 32, side / 32)):add(nn.View(512)):add(nn.Linear(512, 1000))
  model:get(1).gradInput = nil
  local criterion, params, gradients = nn.CrossEntropyCriterion(), model:getParameters()
  local images, labels = torch.randn(batch, 3, side, side), torch.LongTensor(batch):random(1000)

  local function feval()
    gradients:zero()
    local loss = criterion:forward(model:forward(images), labels)
    model:backward(images, criterion:backward(model.output, labels))
    return loss, gradients
  end

  local config = {learningRate = 0.01, momentum = 0.9, dampening = 0}
  return function() optim.sgd(feval, params, config) end
end
