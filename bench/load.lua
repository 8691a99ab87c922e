-- The wrk script behind load.py. Arguments: the body to post, and text that a correct reply holds.
local expected, worker
correct = 0 -- Global, because done() runs in another Lua state and can only read globals.

function setup(thread)
  worker = thread
end

function init(args)
  wrk.method = "POST"
  wrk.body = args[1]
  expected = args[2]
end

function response(status, _, body)
  if status == 200 and body:find(expected, 1, true) then
    correct = correct + 1
  end
end

function done(summary, latency)
  local good = worker:get("correct")
  local broken = summary.errors.connect + summary.errors.read + summary.errors.write
  io.write(("%d %d %d %d %d\n"):format(
    good, summary.requests - good + broken, summary.duration,
    latency:percentile(50), latency:percentile(99)))
end
