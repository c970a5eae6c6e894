-- The forward pass of Johnson, Alahi and Fei-Fei's style-transfer network, with instance normalisation.
require 'nn'

-- On one image, batch normalisation in training is instance normalisation. The module would use its running statistics
-- for such a batch, so this calls the kernel itself.
local function instance_normalisation(planes)
  local norm = nn.SpatialBatchNormalization(planes)
  local mean, deviation = torch.Tensor(planes), torch.Tensor(planes)
  function norm:updateOutput(x)
    x.THNN.BatchNormalization_updateOutput(
      x:cdata(), self.output:resizeAs(x):cdata(), self.weight:cdata(), self.bias:cdata(), self.running_mean:cdata(),
      self.running_var:cdata(), mean:cdata(), deviation:cdata(), true, 0, self.eps)
    return self.output
  end
  return norm
end

local function normalised(layer)
  return nn.Sequential():add(layer):add(instance_normalisation(layer.nOutputPlane))
end

local function block(planes)
  local main = normalised(nn.SpatialConvolution(planes, planes, 3, 3)):add(nn.ReLU(true))
  main:add(normalised(nn.SpatialConvolution(planes, planes, 3, 3)))
  local branches = nn.ConcatTable():add(main):add(nn.SpatialZeroPadding(-2, -2, -2, -2))
  return nn.Sequential():add(branches):add(nn.CAddTable())
end

return function()
  torch.setdefaulttensortype('torch.FloatTensor')
  local model = nn.Sequential():add(nn.SpatialReflectionPadding(40, 40, 40, 40))
  model:add(normalised(nn.SpatialConvolution(3, 32, 9, 9, 1, 1, 4, 4))):add(nn.ReLU(true))
  for _, planes in ipairs{32, 64} do
    model:add(normalised(nn.SpatialConvolution(planes, 2 * planes, 3, 3, 2, 2, 1, 1))):add(nn.ReLU(true))
  end
  for _ = 1, 5 do model:add(block(128)) end
  for _, planes in ipairs{64, 32} do
    model:add(normalised(nn.SpatialFullConvolution(2 * planes, planes, 3, 3, 2, 2, 1, 1, 1, 1))):add(nn.ReLU(true))
  end
  model:add(nn.SpatialConvolution(32, 3, 9, 9, 1, 1, 4, 4)):add(nn.Tanh()):add(nn.MulConstant(150))
  model:evaluate()
  local image = torch.randn(1, 3, 512, 512)
  return function() return model:forward(image) end
end
