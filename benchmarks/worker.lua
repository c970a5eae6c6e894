-- The process that times Torch7, as worker.py does the others. A request is a line with a length, then that much Lua.
local answer_mark, batch_seconds = arg[1], tonumber(arg[2])
require 'nn'

local worker, stopwatches, drawn = {}, {}, {}

local function seconds_of(repeated, calls)
  local timer = torch.Timer()
  repeated(calls)
  return timer:time().real
end

-- The numbers are kept, since drawing them takes longer than timing a row.
function worker.normal(seed, ...)
  local x = torch.FloatTensor(...)
  local key = seed .. ' ' .. x:nElement()
  drawn[key] = drawn[key] or x:clone():normal()
  return x:copy(drawn[key])
end

function worker.load(repeated)
  local calls = 1
  if seconds_of(repeated, 1) < 100 * batch_seconds then
    while seconds_of(repeated, calls) < batch_seconds do calls = calls * 2 end
  end
  table.insert(stopwatches, {repeated = repeated, calls = calls})
end

function worker.time(number, seconds)
  local stopwatch, best, timer = stopwatches[number + 1], math.huge, torch.Timer()
  repeat
    best = math.min(best, seconds_of(stopwatch.repeated, stopwatch.calls) / stopwatch.calls)
  until timer:time().real >= seconds
  return best
end

function worker.clear()
  stopwatches = {}
  collectgarbage()
  collectgarbage()
end

for length in io.lines() do
  local answer = assert(loadstring('local worker = ...\n' .. io.read(tonumber(length))))(worker)
  io.write('\n', answer_mark, answer or 0, '\n')
  io.flush()
end
