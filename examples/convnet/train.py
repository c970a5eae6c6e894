"""Train a small convolutional network with batch normalisation on the UCI digits."""

from torchlegacy import Table, nn, optim, torch

torch.manualSeed(3)

digits = torch.load("../digits/digits.t7")
images = digits.data.double().div(16).view(-1, 1, 8, 8)
labels = digits.labels.long()
nTrain = 1500

model = nn.Sequential()
model.add(nn.SpatialConvolution(1, 8, 3, 3, 1, 1, 1, 1))
model.add(nn.SpatialBatchNormalization(8)).add(nn.ReLU(True))
model.add(nn.SpatialMaxPooling(2, 2, 2, 2))
model.add(nn.SpatialConvolution(8, 16, 3, 3, 1, 1, 1, 1))
model.add(nn.SpatialBatchNormalization(16)).add(nn.ReLU(True))
model.add(nn.View(16 * 4 * 4)).add(nn.Dropout(0.25)).add(nn.Linear(16 * 4 * 4, 10))
print(model)

criterion = nn.CrossEntropyCriterion()
params, gradParams = model.getParameters()
config = Table(learningRate=0.05, momentum=0.9, dampening=0, nesterov=True, weightDecay=1e-4)


def feval(_):
    gradParams.zero()
    scores = model.forward(x)
    loss = criterion.forward(scores, y)
    model.backward(x, criterion.backward(scores, y))
    return loss, gradParams


for epoch in range(1, 6):
    batches = torch.randperm(nTrain).long().split(50)
    total = 0
    for batch in batches:
        x, y = images.index(1, batch), labels.index(1, batch)
        _, losses = optim.sgd(feval, params, config)
        total += losses[1]
    print(f"epoch {epoch}  loss {total / len(batches):.6f}")

model.evaluate()
confusion = optim.ConfusionMatrix([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
confusion.batchAdd(model.forward(images[[nTrain + 1, -1]]), labels[[nTrain + 1, -1]])
print(confusion)
