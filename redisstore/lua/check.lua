-- The script works on one check at a time, and keeps it and its state in local
-- variables: tables and the collection of them would double the cost.

local spread = unpack
local call, pack, unpack, sub = redis.call, struct.pack, struct.unpack, string.sub

local TAKE, PEEK, SETTLE, RESET = 0, 1, 2, 3
local ROLLING, SLIDING_LOG, SLIDING_COUNTER, FIXED_WINDOW, TOKEN_BUCKET, LEAKY_BUCKET = 0, 1, 2, 3, 4, 5

local key, kind, algorithm, count, capacity, window, cost
local clock, ban, refund, ticketID, ticketAt, ticketMark, ticketCost
-- A calendar limit has no window, but the ends of the two periods after a time.
local periodsFrom, periodEnd, nextPeriodEnd

local time = call('TIME')
local serverClock = time[1] * 1e6 + time[2]
local checks = ARGV[1]

-- readCheck reads what appendCheck in request.go wrote. It returns the number
-- of checks that follow in the same operation, and where the next one begins.
local function readCheck(position)
  local following, detailed
  kind, following, algorithm, detailed, count, capacity, window, cost, position =
    unpack('<BHBBdddd', checks, position)
  if detailed == 0 then
    clock, ban, refund, ticketID = serverClock, 0, 0, 0
  else
    clock, ban, refund, ticketID, ticketAt, ticketMark, ticketCost, periodsFrom, periodEnd, nextPeriodEnd, position =
      unpack('<dddddddddd', checks, position)
    if clock == LONG_AGO then clock = serverClock end
  end
  return following, position
end
