"""Learn a few lines by heart with a character-level LSTM, and recite them."""

from pathlib import Path

from torchlegacy import Table, nn, optim, torch

torch.manualSeed(5)
units, steps, batchSize = 48, 16, 12

text = Path("text.txt").read_text()
letters, codeOf, codes = Table(), Table(), torch.LongTensor(len(text))
for i, letter in enumerate(text, 1):
    if not codeOf[letter]:
        letters[len(letters) + 1] = letter
        codeOf[letter] = len(letters)
    codes[i] = codeOf[letter]

# One step in time: {letter, cell, hidden} becomes {prediction, cell, hidden}.
x, c, h = nn.Identity()(), nn.Identity()(), nn.Identity()()
sums = nn.CAddTable()([nn.LookupTable(len(letters), 4 * units)(x), nn.Linear(units, 4 * units)(h)])
write, keep, show, news = nn.SplitTable(2)(nn.Reshape(4, units, True)(sums)).split(4)
kept = nn.CMulTable()([nn.Sigmoid()(keep), c])
written = nn.CMulTable()([nn.Sigmoid()(write), nn.Tanh()(news)])
nextC = nn.CAddTable()([kept, written])
nextH = nn.CMulTable()([nn.Sigmoid()(show), nn.Tanh()(nextC)])
prediction = nextH - nn.Linear(units, len(letters)) - nn.LogSoftMax()
lstm = nn.gModule([x, c, h], [prediction, nextC, nextH])

# Each step has its own clone, to remember its activations. All share the parameters.
params, gradParams = lstm.getParameters()
clones = Table(*[lstm.clone("weight", "bias", "gradWeight", "gradBias") for _ in range(steps)])
criterion = nn.ClassNLLCriterion()
zeros = torch.zeros(batchSize, units)


def feval(_):
    gradParams.zero()
    starts = torch.LongTensor(batchSize).random(len(text) - steps)
    inputs, loss = Table(Table(codes.index(1, starts), zeros, zeros)), 0
    for t in range(1, steps + 1):
        output, following = clones[t].forward(inputs[t]), codes.index(1, starts + t)
        loss += criterion.forward(output[1], following) / steps
        inputs[t + 1] = Table(following, output[2], output[3])
    back = Table(None, zeros, zeros)
    for t in range(steps, 0, -1):
        gradPrediction = criterion.backward(clones[t].output[1], inputs[t + 1][1])
        back = clones[t].backward(inputs[t], [gradPrediction, back[2], back[3]])
    return loss, gradParams.clamp(-5, 5)


config = Table(learningRate=0.02)
for iteration in range(1, 151):
    _, losses = optim.adam(feval, params, config)
    if iteration % 25 == 0:
        print(f"iteration {iteration:3d}  loss {losses[1]:.5f}")

recited = "the fe"
state = Table(None, torch.zeros(1, units), torch.zeros(1, units))
for i in range(1, 107):
    code = torch.LongTensor([codeOf[recited[i - 1]]])
    state = lstm.forward([code, state[2].clone(), state[3].clone()])
    _, likeliest = state[1].max(2)
    if i == len(recited):
        recited += letters[likeliest[1][1]]
print(recited)
