-- A state is one string. docs/redis.md draws its format, and every release must
-- read testdata/state-v1.txt.

local FORMAT = 1
local SHORT, FULL, PAGED = 0, 1, 2 -- headers, each the one before and more
local PAGED_HEADER_SIZE = 67
local NARROW, WIDE = 6, 12 -- sizes of an entry

-- Entries up to this many bytes, which is all of Rolling's, are read and written
-- with the header. More are paged: read as needed, and appended in place.
local INLINE_SIZE = 1024
local LAST_INLINE_BYTE = '1097'

-- The fields of state.go, except that a log's total leaves out what was dropped.
local at, expires, bannedUntil, total, rest, id, mark
local now -- the clock, or at if that is later

-- A log has length entries before its newest: kept of them in the stored value
-- from the offset first, and the others in the string tail.
local header, value, entrySize, length, first, kept, tail

local values = {} -- by key, as this call has read or written them; '' for none
local deleted = {}

-- readAll reads every key in one command, which costs a third as much.
local function readAll()
  local missing, n = {}, 0
  local found = call('MGET', spread(KEYS))
  for i = 1, #KEYS do
    if found[i] then
      values[KEYS[i]] = found[i]
    else
      n = n + 1
      missing[n] = KEYS[i]
    end
  end
  -- MGET does not tell a missing key from one of another type.
  if n > 0 and call('EXISTS', spread(missing)) == 0 then
    for i = 1, n do values[missing[i]] = '' end
  end
end

-- readStored returns size bytes of the key's value, from an offset.
local function readStored(offset, size)
  if size == 0 or offset + size <= #value then return sub(value, offset + 1, offset + size) end
  return call('GETRANGE', key, digits(offset), digits(offset + size - 1))
end

local function clearUsage()
  total, rest, id, mark, entrySize, length, first, kept, tail = 0, 0, 0, 0, NARROW, 0, 0, 0, ''
end

-- decode reports whether the algorithms could have made the value. It is
-- written so that NaN fails.
local function decode()
  local format, position, size = nil, nil, #value
  if size < 35 then return false end
  format, header, entrySize, at, expires, total, rest, position = unpack('<BBBdddd', value)
  if format ~= FORMAT or entrySize ~= NARROW and entrySize ~= WIDE then return false end
  if header == SHORT then
    bannedUntil, id, mark = LONG_AGO, 0, 0
  elseif header == FULL and size >= 59 or header == PAGED and size >= PAGED_HEADER_SIZE then
    bannedUntil, id, mark, position = unpack('<ddd', value, position)
    if not (bannedUntil <= at + FOREVER and id >= -2^53 and id <= 2^53 and mark >= 0 and mark < 2^52) then return false end
  else
    return false
  end
  if header == PAGED then
    first, length = unpack('<II', value, position)
    if first < PAGED_HEADER_SIZE or readStored(first + length * entrySize - 1, 1) == '' then return false end
  else
    first, length = position - 1, (size - position + 1) / entrySize
    if length % 1 ~= 0 or length * entrySize > INLINE_SIZE then return false end
  end
  kept, tail = length, ''
  return at > -FOREVER and at < FOREVER and expires >= at - window and expires <= at + FOREVER
    and total >= 0 and total <= MAX_USED and rest >= 0 and rest < 2^48 and (length == 0 or algorithm <= SLIDING_LOG)
end

-- load reads the key's state, and reports whether it could.
local function load()
  value = values[key]
  if not value then
    value = redis.pcall('GETRANGE', key, '0', LAST_INLINE_BYTE)
    if type(value) == 'table' then
      if sub(value.err, 1, 9) == 'WRONGTYPE' then return false end
      error(value)
    end
    values[key] = value
  end
  if value == '' then
    header, at, expires, bannedUntil = SHORT, LONG_AGO, LONG_AGO, LONG_AGO
    clearUsage()
  elseif not decode() then
    return false
  end
  now = clock > at and clock or at
  return true
end

-- delete waits for the end of the call: while its slot migrates, a key that is
-- gone could not be written again.
local function delete()
  values[key], deleted[#deleted + 1] = '', key
end

local function finishDeleting()
  for i = 1, #deleted do
    if values[deleted[i]] == '' then call('DEL', deleted[i]) end
  end
end

local function savePaged(deadline)
  -- Dropped entries stay in the value until they outweigh the others.
  local inPlace = header == PAGED and first - PAGED_HEADER_SIZE <= kept * entrySize
  local head = pack('<BBBdddddddII', FORMAT, PAGED, entrySize, at, expires, total, rest, bannedUntil, id, mark,
    inPlace and first or PAGED_HEADER_SIZE, length)
  if inPlace then
    if tail ~= '' then call('SETRANGE', key, digits(first + kept * entrySize), tail) end
    call('SETRANGE', key, '0', head)
    call('PEXPIREAT', key, deadline)
  else
    call('SET', key, head .. readStored(first, kept * entrySize) .. tail, 'PXAT', deadline)
  end
  values[key] = nil
end

-- Formatting a number is slow, and most keys in a call expire together.
local lastLifetime, lastDeadline

local function save(lifetime)
  if clock ~= serverClock then lifetime = lifetime - clock + serverClock + 3600e6 end -- see storeclock.At
  if lifetime ~= lastLifetime then
    lastLifetime, lastDeadline = lifetime, digits((lifetime + 999) / 1000)
  end
  if length * entrySize > INLINE_SIZE then return savePaged(lastDeadline) end
  local encoded
  if id == 0 and bannedUntil <= at then
    encoded = pack('<BBBdddd', FORMAT, SHORT, entrySize, at, expires, total, rest)
  else
    encoded = pack('<BBBddddddd', FORMAT, FULL, entrySize, at, expires, total, rest, bannedUntil, id, mark)
  end
  if length > 0 then encoded = encoded .. readStored(first, kept * entrySize) .. tail end
  call('SET', key, encoded, 'PXAT', lastDeadline)
  values[key] = encoded
end
