-- Rolling and SlidingLog, as in rolling.go. The newest entry is (at, total).
-- The others store only the low bits of their time and running sum, which are
-- enough since they are near at and rest.

local function rolling()
  -- What used found: how many entries have left the window, their cost, and
  -- the time of the next, which a rewrite forgets.
  local stale, staleCost, oldestAt

  -- notedBy returns the cost of the noted refunds up to a time.
  local function notedBy(t)
    local sum = 0
    for i = 1, #notes, 2 do
      if notes[i] <= t then sum = sum + notes[i + 1] end
    end
    return sum
  end

  -- stored returns the time of an older entry, and its running sum before any
  -- noted refunds, which is right only modulo the third result.
  local function stored(i)
    local bytes, offset = value, first + i * entrySize
    if i >= kept then
      bytes, offset = tail, (i - kept) * entrySize
    elseif offset + entrySize > #value then
      bytes, offset = readStored(offset, entrySize), 0
    end
    if entrySize == NARROW then
      local t, sum = unpack('<IH', bytes, offset + 1)
      return at - (at - t) % 2^32, sum - rest, 2^16
    end
    local t, sum = unpack('<I6I6', bytes, offset + 1)
    return at - (at - t) % 2^48, sum - rest, 2^48
  end

  -- entry returns the time of entry i, and the cost of entries 0 to i.
  local function entry(i)
    if i == length then return at, total end
    local t, sum, range = stored(i)
    return t, (notes and sum - notedBy(t) or sum) % range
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

  -- rewrite encodes the entries from number i again, in a size. It applies the
  -- notes, of which none may be for an earlier entry, and leaves out the entries
  -- that they empty, and entry i if skip is set.
  local function rewrite(i, skip, size)
    local _, before = nil, 0
    if i > 0 then _, before = entry(i - 1) end
    if i < kept then tail, kept = readStored(first + i * entrySize, (kept - i) * entrySize) .. tail, i end
    local parts, n, noted, nextNote = {sub(tail, 1, (i - kept) * entrySize)}, 1, 0, 1
    for j = skip and i + 1 or i, length - 1 do
      local t, sum, range = stored(j)
      while notes and notes[nextNote] and notes[nextNote] <= t do noted, nextNote = noted + notes[nextNote + 1], nextNote + 2 end
      sum = (sum - noted) % range
      if sum ~= before then n, parts[n + 1], before = n + 1, encodeEntry(size, t, sum), sum end
    end
    tail, entrySize, length, notes, oldestAt = table.concat(parts), size, i + n - 1, nil, nil
  end

  local function applyNotes() rewrite((find(notes[1], 0)), false, entrySize) end

  -- note keeps the notes in order of time.
  local function note(t, n)
    notes = notes or {}
    local i = #notes + 1
    while i > 1 and notes[i - 2] > t do i, notes[i], notes[i + 1] = i - 2, notes[i - 2], notes[i - 1] end
    notes[i], notes[i + 1] = t, n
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
        rewrite(i, true, entrySize)
        return false
      end
    end
    return true
  end

  local function pushNewest()
    -- A log that may grow long starts wide, so that it is not rewritten then.
    if window > 2^32 or total >= 2^16 or algorithm == SLIDING_LOG and count >= 2^16 then
      if entrySize == NARROW then rewrite(0, false, WIDE) end
    end
    tail, length = tail .. encodeEntry(entrySize, at, notes and total + notedBy(at) or total), length + 1
  end

  local function dropStale()
    if stale <= kept then
      first, kept = first + stale * entrySize, kept - stale
    else
      tail, kept = sub(tail, (stale - kept) * entrySize + 1), 0
    end
    length, total, rest = length - stale, total - staleCost, (rest + staleCost) % 2^48
    if notes and length * entrySize <= INLINE_SIZE then applyNotes() end
  end

  local function used()
    stale, oldestAt, staleCost = find(now - window + 1, 0)
    return total - staleCost
  end

  local function fallsTo(target)
    if target == 0 then return expires end
    -- Without notes every entry holds some cost, so the oldest is enough to fall by one.
    if oldestAt and not notes and stale < length and target == total - staleCost - 1 then return oldestAt + window end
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
    local i, t, before = find(ticketAt, 0)
    local _, sum = entry(i)
    if n > sum - before then n = sum - before end
    total = total - n
    if i < length then
      note(t, n)
      if #notes == 2 * MAX_NOTES or length * entrySize <= INLINE_SIZE then applyNotes() end
    end
    expires = total > 0 and select(2, find(LONG_AGO, total)) + window or at
  end

  return {used, fallsTo, charge, giveBack}
end
