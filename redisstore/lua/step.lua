-- Carries out each operation in turn, as step.go does, and answers every check
-- in the form that request.go reads.

local ALLOWED, BANNED, TICKETED, UNREADABLE, OTHER_PERIOD = 1, 2, 4, 8, 16

-- A script makes its functions anew on every call, so it makes only those of
-- the algorithms that it meets. Each has four:
--   used() is the cost that counts now, before expires. The others rely on it.
--   fallsTo(target) is when usage, now above target, will be at most that.
--   charge(n) adds a cost. The state is empty if now is not before expires.
--   giveBack(n) refunds the ticket.
local algorithms, current = {}, nil
local usedNow, fallsTo, chargeNow, giveBack

local function useAlgorithm()
  local functions = algorithms[algorithm]
  if not functions then
    functions = algorithm <= SLIDING_LOG and rolling() or algorithm == SLIDING_COUNTER and slidingCounter()
      or algorithm == FIXED_WINDOW and fixedWindow() or bucket()
    algorithms[algorithm] = functions
  end
  current, usedNow, fallsTo, chargeNow, giveBack = algorithm, spread(functions)
end

local used, fits

-- measure loads the state and sees whether the cost fits. It returns what
-- keeps the operation from running, if anything does.
local function measure()
  if not load() then return UNREADABLE end
  if window == 0 and (now < periodsFrom or now >= nextPeriodEnd) then return OTHER_PERIOD end
  if algorithm ~= current then useAlgorithm() end
  used = now < expires and usedNow() or 0
  if used < 0 then return UNREADABLE end
  fits = cost <= capacity - used and capacity > 0 and now >= bannedUntil
end

local function charge(n)
  if now >= expires then
    at, expires = now, now
    clearUsage()
  end
  chargeNow(n)
  at = now
end

local function readyAfter(target)
  local ready = used > target and fallsTo(target) or clock
  return (now < bannedUntil and ready < bannedUntil and bannedUntil or ready) - clock
end

local function answer(flags, first, refillAfter, resetAfter, wait)
  if ticketID == 0 or kind ~= TAKE then return pack('<Bdddd', flags, first, refillAfter, resetAfter, wait) end
  return pack('<Bddddddd', flags, first, refillAfter, resetAfter, wait, id or 0, at or 0, mark or 0)
end

local function decide(allFit)
  local flags, wait, changed = 0, 0, false
  if fits then
    flags = ALLOWED
    if algorithm == LEAKY_BUCKET and used > 0 then wait = fallsTo(0) - clock end
    if kind == TAKE and allFit and cost > 0 then
      charge(cost)
      used, changed = used + cost, true
      if ticketID ~= 0 then flags, id = ALLOWED + TICKETED, id ~= 0 and id or ticketID end
    end
  elseif cost <= capacity and capacity > 0 then
    if kind == TAKE and ban > 0 and now >= bannedUntil then bannedUntil, changed = now + ban, true end
    wait = readyAfter(capacity - cost)
  end
  local withheld = used < capacity and used or capacity
  if now < bannedUntil then flags, withheld = flags + BANNED, capacity end
  local reply = answer(flags, used, withheld > 0 and readyAfter(withheld - 1) or 0, readyAfter(0), wait)
  if changed then save(expires > bannedUntil and expires or bannedUntil) end
  return reply
end

local function settle()
  local changed = false
  if refund > 0 and used > 0 and id ~= 0 and ticketID == id then
    giveBack(refund)
    used, changed = now < expires and usedNow() or 0, true
  end
  if cost > 0 and used < MAX_USED then
    charge(cost < MAX_USED - used and cost or MAX_USED - used)
    changed = true
  end
  local lifetime = expires > bannedUntil and expires or bannedUntil
  if changed and lifetime > now then save(lifetime) elseif changed then delete() end
  return answer(0, 0, 0, 0, 0)
end

local function finish(allFit)
  if kind == SETTLE then return settle() end
  return decide(allFit)
end

local function fail(trouble) return answer(trouble or 0, trouble == OTHER_PERIOD and now or 0, 0, 0, 0) end

local replies = {}

-- applyTogether carries out an operation of several checks, all or nothing. It
-- loads each state twice, which is cheaper than keeping them all.
local function applyTogether(from, to, start)
  local allFit, troubled, position, _ = true, false, start, nil
  for i = from, to do
    key, _, position = KEYS[i], readCheck(position)
    local trouble = measure()
    allFit, troubled, replies[i] = allFit and fits, troubled or trouble, fail(trouble)
  end
  if troubled then return position end
  for i = from, to do
    key, _, start = KEYS[i], readCheck(start)
    measure()
    replies[i] = finish(allFit)
  end
  return position
end

if ARGV[2] then readAll() end
local i, position, last = 1, 1, #KEYS
while i <= last do
  local following, after = readCheck(position)
  key = KEYS[i]
  if kind == RESET then
    delete()
    replies[i] = answer(0, 0, 0, 0, 0)
  elseif following > 0 then
    i, after = i + following, applyTogether(i, i + following, position)
  else
    local trouble = measure()
    replies[i] = trouble and fail(trouble) or finish(true)
  end
  i, position = i + 1, after
end
finishDeleting()
return table.concat(replies)
