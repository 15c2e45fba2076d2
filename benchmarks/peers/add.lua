-- For wrk: calls `add`, and prints the answers, the seconds, and how many requests failed or were answered wrongly.
wrk.method = "POST"
wrk.body = '{"a": 3, "b": 4}'
wrong = 0
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function response(status, headers, body)
  if body ~= '{"success":true,"value":7}' then wrong = wrong + 1 end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do failed = failed + thread:get("wrong") end
  print(summary.requests, summary.duration / 1e6, failed)
end
