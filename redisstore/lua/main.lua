#!lua
-- The first line makes a server that is out of memory or read-only refuse the
-- whole call before it starts, and never stop it halfway.
--
-- KEYS has a key for each check, and ARGV[1] the checks as request.go packs
-- them. script.go expands the includes and the names in capitals.
--
-- Numbers are doubles, exact for integers up to 2^53. Times are microseconds
-- since the Unix epoch.

local call, pack, unpack, sub, spread = redis.call, struct.pack, struct.unpack, string.sub, unpack
local keys, checks, replies = KEYS, ARGV[1], {}

local time = call('TIME')
local serverClock = time[1] * 1e6 + time[2]

-- values has each key's value as this call has read or written it; '' for none.
local values = {}

-- One command for all keys costs a third as much as one for each.
if ARGV[2] then
  local found, missing, n = call('MGET', spread(keys)), {}, 0
  for i = 1, #keys do
    if found[i] then values[keys[i]] = found[i] else n, missing[n + 1] = n + 1, keys[i] end
  end
  -- MGET does not tell a missing key from one of another type.
  if n > 0 and call('EXISTS', spread(missing)) == 0 then
    for i = 1, n do values[missing[i]] = '' end
  end
end

-- fetch returns all of a value but a long log's entries, or nil if it is no string.
local function fetch(key)
  local value = redis.pcall('GETRANGE', key, '0', LAST_INLINE_BYTE)
  if type(value) == 'table' then
    if sub(value.err, 1, 9) == 'WRONGTYPE' then return nil end
    error(value)
  end
  values[key] = value
  return value
end

-- deadline returns the argument of PXAT. Formatting is slow, and most keys in a
-- call expire together.
local lastLifetime, lastDeadline
local function deadline(lifetime, clock)
  if clock ~= serverClock then lifetime = lifetime - clock + serverClock + 3600e6 end -- see storeclock.At
  if lifetime ~= lastLifetime then lastLifetime, lastDeadline = lifetime, string.format('%d', (lifetime + 999) / 1000) end
  return lastDeadline
end

--include shortcut.lua

-- A script makes its functions anew on every call, which takes longer than most
-- decisions. So the general way is made only if the shortcut will not do.
local function newGeneral()
  -- It works on one check at a time, in variables rather than tables, which
  -- would have to be collected.
  local key, kind, algorithm, count, capacity, window, cost
  local clock, ban, refund, ticketID, ticketAt, ticketMark, ticketCost
  -- A calendar limit has no window, but the ends of the two periods after a time.
  local periodsFrom, periodEnd, nextPeriodEnd

  -- The fields of state.go, except that a log's total leaves out what was dropped.
  local at, expires, bannedUntil, total, rest, id, mark
  local now -- the clock, or at if that is later

  -- A log has length entries before its newest: kept of them in the stored value
  -- from the offset first, and the others in the string tail.
  local header, value, entrySize, length, first, kept, tail
  -- The entry number and cost of each refund that the entries do not show yet, or nil.
  local notes

  -- Lua searches for each variable that a function takes from the one around
  -- it, but not for those from further out. This extra level saves the search.
  return (function()
    --include arith.lua
    --include state.lua
    --include rolling.lua
    --include counter.lua
    --include fixed.lua
    --include bucket.lua
    --include step.lua
    return apply, finishDeleting
  end)()
end

local apply, finishDeleting
local i, position = 1, 1
while keys[i] do
  local nextI, nextPosition = shortcut(i, position)
  if not nextI then
    if not apply then apply, finishDeleting = newGeneral() end
    nextI, nextPosition = apply(i, position)
  end
  i, position = nextI, nextPosition
end
if finishDeleting then finishDeleting() end
return replies[2] and table.concat(replies) or replies[1]
