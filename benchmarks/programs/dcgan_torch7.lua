-- A training step of a DCGAN on 64x64 images, by Adam: the discriminator on real and fake ones, then the generator.
require 'nn'
require 'optim'

local WIDTHS = {3, 64, 128, 256, 512}

local function make_generator(codes)
  local model = nn.Sequential():add(nn.SpatialFullConvolution(codes, 512, 4, 4):noBias())
  for i = 5, 2, -1 do
    model:add(nn.SpatialBatchNormalization(WIDTHS[i])):add(nn.ReLU(true))
    model:add(nn.SpatialFullConvolution(WIDTHS[i], WIDTHS[i - 1], 4, 4, 2, 2, 1, 1):noBias())
  end
  return model:add(nn.Tanh())
end

local function make_discriminator()
  local model = nn.Sequential()
  for i = 2, 5 do
    model:add(nn.SpatialConvolution(WIDTHS[i - 1], WIDTHS[i], 4, 4, 2, 2, 1, 1):noBias())
    if i > 2 then model:add(nn.SpatialBatchNormalization(WIDTHS[i])) end
    model:add(nn.LeakyReLU(0.2, true))
  end
  return model:add(nn.SpatialConvolution(512, 1, 4, 4):noBias()):add(nn.Sigmoid()):add(nn.View(-1))
end

return function()
  local batch, codes = 32, 100
  torch.setdefaulttensortype('torch.FloatTensor')
  local generator, discriminator, criterion = make_generator(codes), make_discriminator(), nn.BCECriterion()
  local g_params, g_gradients = generator:getParameters()
  local d_params, d_gradients = discriminator:getParameters()
  local real, noise = torch.randn(batch, 3, 64, 64):tanh(), torch.Tensor(batch, codes, 1, 1)
  local ones, zeros, image_gradient = torch.ones(batch), torch.zeros(batch), torch.Tensor()
  generator:get(1).gradInput = nil

  local function judge(images, labels)
    local loss = criterion:forward(discriminator:forward(images), labels)
    discriminator:backward(images, criterion:backward(discriminator.output, labels))
    return loss
  end

  local function d_loss()
    d_gradients:zero()
    discriminator:get(1).gradInput = nil
    return judge(real, ones) + judge(generator:forward(noise:normal()), zeros), d_gradients
  end

  local function g_loss()
    g_gradients:zero()
    discriminator:get(1).gradInput = image_gradient
    local loss = criterion:forward(discriminator.output, ones)
    discriminator:updateGradInput(generator.output, criterion:backward(discriminator.output, ones))
    generator:backward(noise, image_gradient)
    return loss, g_gradients
  end

  local d_config, g_config = {learningRate = 0.0002, beta1 = 0.5}, {learningRate = 0.0002, beta1 = 0.5}
  return function()
    optim.adam(d_loss, d_params, d_config)
    optim.adam(g_loss, g_params, g_config)
  end
end
