-- Rolling and SlidingLog, as in rolling.go. The newest entry is (at, total).
-- The others store only the low bits of their time and running sum, which are
-- enough since they are near at and rest.

local function rolling()
  -- What used found: how many entries have left the window, their cost, and
  -- the time of the next.
  local stale, staleCost, oldestAt

  -- entry returns the time of entry i, and the cost of entries 0 to i.
  local function entry(i)
    if i == length then return at, total end
    local bytes, offset = value, first + i * entrySize
    if i >= kept then
      bytes, offset = tail, (i - kept) * entrySize
    elseif offset + entrySize > #value then
      bytes, offset = readStored(offset, entrySize), 0
    end
    if entrySize == NARROW then
      local t, sum = unpack('<IH', bytes, offset + 1)
      return at - (at - t) % 2^32, (sum - rest) % 2^16
    end
    local t, sum = unpack('<I6I6', bytes, offset + 1)
    return at - (at - t) % 2^48, (sum - rest) % 2^48
  end

  local function encodeEntry(size, t, sum)
    if size == NARROW then return pack('<IH', t % 2^32, (rest + sum) % 2^16) end
    return pack('<I6I6', t % 2^48, (rest + sum) % 2^48)
  end

  -- find returns the number of the first entry that reaches both a time and a
  -- sum, its time, and the sum before it. Its steps double from the oldest
  -- entry, where the answer usually is.
  local function find(leastTime, leastSum)
    local low, high, step, found, before = 0, length, 1, at, 0
    while low < high do
      local i = low + step - 1
      if 2 * i > low + high - 1 then i = floor((low + high - 1) / 2) end
      local t, sum = entry(i)
      if t >= leastTime and sum >= leastSum then
        high, found = i, t
      else
        low, before, step = i + 1, sum, 2 * step
      end
    end
    return low, found, before
  end

  -- rewrite encodes the entries from number i again, in a size, with less taken
  -- from their sums, and without entry i if skip is set.
  local function rewrite(i, skip, less, size)
    if i < kept then tail, kept = readStored(first + i * entrySize, (kept - i) * entrySize) .. tail, i end
    local parts = {sub(tail, 1, (i - kept) * entrySize)}
    for j = skip and i + 1 or i, length - 1 do
      local t, sum = entry(j)
      parts[#parts + 1] = encodeEntry(size, t, sum - less)
    end
    tail, entrySize, length = table.concat(parts), size, skip and length - 1 or length
  end

  local function sameSlot(earlier, later)
    return (later - earlier) * SLOTS <= later % window * SLOTS % window
  end

  local function joinsNewest()
    local merges = algorithm == ROLLING
    if now == at or merges and count > SLOTS and sameSlot(at, now) then return true end
    if expires ~= at + window then return true end -- it was refunded, and is free to use
    if not merges or length < SLOTS then return false end
    for i = 0, length - 1 do
      if sameSlot(entry(i), (entry(i + 1))) then
        rewrite(i, true, 0, entrySize)
        oldestAt = entry(0)
        return false
      end
    end
    return true
  end

  local function pushNewest()
    -- A log that may grow long starts wide, so that it is not rewritten then.
    if window > 2^32 or total >= 2^16 or algorithm == SLIDING_LOG and count >= 2^16 then
      if length == 0 then entrySize = WIDE elseif entrySize == NARROW then rewrite(0, false, 0, WIDE) end
    end
    tail, length = tail .. encodeEntry(entrySize, at, total), length + 1
  end

  local function dropStale()
    if stale <= kept then
      first, kept = first + stale * entrySize, kept - stale
    else
      tail, kept = sub(tail, (stale - kept) * entrySize + 1), 0
    end
    length, total, rest = length - stale, total - staleCost, (rest + staleCost) % 2^48
  end

  local function used()
    stale, oldestAt, staleCost = find(now - window + 1, 0)
    return total - staleCost
  end

  local function fallsTo(target)
    if target == 0 then return expires end
    -- Every entry holds some cost, so the oldest is enough to fall by one.
    if stale < length and target == total - staleCost - 1 then return oldestAt + window end
    local _, t = find(LONG_AGO, total - target)
    return t + window
  end

  local function charge(n)
    if now < expires then
      if stale > 0 then dropStale() end
      if not joinsNewest() then pushNewest() end
    end
    stale, staleCost, total, expires = 0, 0, total + n, now + window
  end

  local function giveBack(n)
    if ticketAt <= at - window then return end
    local i, _, before = find(ticketAt, 0)
    local _, sum = entry(i)
    if n > sum - before then n = sum - before end
    if i < length then rewrite(i, n == sum - before, n, entrySize) end
    total = total - n
    expires = total > 0 and at + window or at
    if length > 0 then
      local t, upTo = entry(length - 1)
      if upTo == total then expires = t + window end
    end
  end

  return {used, fallsTo, charge, giveBack}
end
