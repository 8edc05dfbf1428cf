-- Operations, as in step.go.

-- readCheck returns the number of checks that follow in the same operation, and
-- where the next one begins.
local function readCheck(i, position)
  local following, detailed
  kind, following, algorithm, detailed, count, capacity, window, cost, position = unpack(CHECK, checks, position)
  key, clock, ban, refund, ticketID = keys[i], serverClock, 0, 0, 0
  if detailed ~= 0 then
    clock, ban, refund, ticketID, ticketAt, ticketMark, ticketCost, periodsFrom, periodEnd, nextPeriodEnd, position =
      unpack('<dddddddddd', checks, position)
    if clock == SERVER_CLOCK then clock = serverClock end
  end
  return following, position
end

-- An algorithm is four functions, made when it is first met:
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

local function answer(flags, figure, refillAfter, resetAfter, wait)
  if ticketID == 0 or kind ~= TAKE then return pack(ANSWER, flags, figure, refillAfter, resetAfter, wait) end
  return pack(ANSWER .. 'ddd', flags, figure, refillAfter, resetAfter, wait, id or 0, at or 0, mark or 0)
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

-- apply carries out one operation, and returns where the next begins.
local function apply(from, start)
  local following, position = readCheck(from, start)
  if kind == RESET then
    delete()
    replies[from] = answer(0, 0, 0, 0, 0)
    return from + 1, position
  end
  local allFit, troubled = true, false
  for i = from, from + following do
    if i > from then position = select(2, readCheck(i, position)) end
    local trouble = measure()
    allFit, troubled = allFit and fits, troubled or trouble
    if trouble or following > 0 then replies[i] = answer(trouble or 0, trouble == OTHER_PERIOD and now or 0, 0, 0, 0) end
  end
  for i = from, troubled and 0 or from + following do
    -- Loading each of several states again is cheaper than keeping them all.
    if following > 0 then
      start = select(2, readCheck(i, start))
      measure()
    end
    replies[i] = kind == SETTLE and settle() or decide(allFit)
  end
  return from + following + 1, position
end
