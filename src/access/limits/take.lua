-- Takes one call from every budget and a slot under every cap, or takes nothing.
-- KEYS: the budgets, and then each cap with the call that is next in line for it.
-- ARGV: the number of budgets, the call's name, the milliseconds that a slot is held for, and the microseconds that the
-- call has waited, or -1 if it will not wait. Then for each budget a call's cost, the allowance, the debt that the
-- replica knows of, and for a quota the milliseconds that are left of its day or month. Then each cap's size.
-- Returns whether it took, the number of a cap that is full, and each budget's debt before this call.
-- If a slot is held for no time, it changes nothing and returns only the debts.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local budgets, call, lease = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3])
local waited = tonumber(ARGV[4])
local arrived = now - math.max(waited, 0)
local fits, full, debts = true, 0, {}

local function terms(budget)
  local at = budget * 4 + 1
  return tonumber(ARGV[at]), tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2]), tonumber(ARGV[at + 3])
end

for budget = 1, budgets do
  local cost, allowance, debt, left = terms(budget)
  local stored = redis.call('GET', KEYS[budget])
  if stored then
    local since, owed = struct.unpack('<dd', stored)
    -- A rate's debt is in nanoseconds, and time pays it off. The replica's figure for it is a moment out of date.
    debt = left > 0 and math.max(owed, debt) or math.max(0, owed - math.max(0, now - since) * 1e3)
  end
  debts[budget] = math.min(debt, allowance)
  fits = fits and debts[budget] + cost <= allowance
end
if lease == 0 then
  return debts
end
for at = budgets + 1, #KEYS, 2 do
  local cap = (at - budgets + 1) / 2
  redis.call('ZREMRANGEBYSCORE', KEYS[at], 0, now)
  -- A free slot is kept for the call that has waited longest, for as long as that keeps asking.
  local since, first = string.match(redis.call('GET', KEYS[at + 1]) or '', '^(%d+) (%d+)$')
  local yields = first and first ~= call and tonumber(since) <= arrived
  if redis.call('ZCARD', KEYS[at]) + (yields and 1 or 0) >= tonumber(ARGV[4 + budgets * 4 + cap]) then
    fits, full = false, cap
    if waited >= 0 and not yields then
      local earliest = first == call and math.min(since, arrived) or arrived
      redis.call('SET', KEYS[at + 1], string.format('%d %s', earliest, call), 'PX', 500)
    end
  elseif first == call then
    redis.call('DEL', KEYS[at + 1])
  end
end

for budget = 1, budgets do
  local cost, _, _, left = terms(budget)
  local debt = debts[budget] + (fits and cost or 0)
  local kept = string.format('%d', (left > 0 and left or debt / 1e6) + 1000)
  redis.call('SET', KEYS[budget], struct.pack('<dd', now, debt), 'PX', kept)
end
for at = budgets + 1, fits and #KEYS or 0, 2 do
  redis.call('ZADD', KEYS[at], now + lease * 1e3, call)
  redis.call('PEXPIRE', KEYS[at], lease)
end
return { fits and 1 or 0, full, debts }
