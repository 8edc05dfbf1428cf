-- shortcut carries out the usual operation, a take with no ticket or stored ban
-- under Rolling or a short SlidingLog, that fits or is one request too many. It
-- returns where the next operation begins, or else nothing, having changed nothing.
local function shortcut(i, position, followsOthers)
  local kind, following, algorithm, detailed, count, _, window, cost, after = unpack(CHECK, checks, position)
  if kind ~= TAKE or algorithm > SLIDING_LOG or cost == 0 or cost > count then return end
  local now, ban, ticketID = serverClock, 0, 0
  if detailed ~= 0 then
    now, ban, _, ticketID = unpack('<dddd', checks, after)
    if now == SERVER_CLOCK then now = serverClock end
    after = after + DETAILS_SIZE
  end
  local key = keys[i]
  local value = ticketID == 0 and (values[key] or fetch(key))
  if not value then return end

  local size = (window > 2^32 or algorithm == SLIDING_LOG and count >= 2^16) and WIDE or NARROW
  local total, rest, oldestAt, entries = 0, 0, now, ''
  if value ~= '' then
    if #value < SHORT_HEADER_SIZE then return end
    local format, header, entrySize, at, expires, first
    format, header, entrySize, at, expires, total, rest, first = unpack('<BBBdddd', value)
    local length = (#value - SHORT_HEADER_SIZE) / size
    if not (format == FORMAT and header == SHORT and (entrySize == size or length == 0) and length % 1 == 0 and length <= SLOTS
      and at <= now and now < expires and expires == at + window and total > 0 and total <= MAX_USED and rest >= 0 and rest < 2^48)
    then return end

    local layout, timeRange, sumRange, staleCost = '<IH', 2^32, 2^16, 0
    if size == WIDE then layout, timeRange, sumRange = '<I6I6', 2^48, 2^48 end
    oldestAt = at
    while length > 0 do
      local t, sum = unpack(layout, value, first)
      t = at - (at - t) % timeRange
      if t > now - window then
        oldestAt = t
        break
      end
      first, length, staleCost = first + size, length - 1, (sum - rest) % sumRange
    end
    total, rest = total - staleCost, (rest + staleCost) % 2^48
    if total + cost > count or total < 0 then
      if total ~= count or cost > 1 or ban > 0 or following > 0 or followsOthers then return end
      local wait = oldestAt + window - now
      replies[i] = pack(ANSWER, 0, total, wait, expires - now, wait)
      return i + 1, after
    end

    if length > 0 then entries = sub(value, first) end
    if now == at or algorithm == ROLLING and count > SLOTS and (now - at) * SLOTS <= now % window * SLOTS % window then
      if length == 0 then oldestAt = now end
    elseif length < SLOTS and total < sumRange then
      entries = entries .. pack(layout, at % timeRange, (rest + total) % sumRange)
    else
      return
    end
  end

  -- The checks that follow are all written, or none is, before this one.
  local nextI = i + 1
  if following > 0 then
    nextI, after = shortcut(nextI, after, true)
    if not nextI then return end
  end
  value = pack('<BBBdddd', FORMAT, SHORT, size, now, now + window, total + cost, rest) .. entries
  call('SET', key, value, 'PXAT', deadline(now + window, now))
  values[key], replies[i] = value, pack(ANSWER, ALLOWED, total + cost, oldestAt + window - now, window, 0)
  return nextI, after
end
