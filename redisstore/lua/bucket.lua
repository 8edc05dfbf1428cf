-- TokenBucket and LeakyBucket, as in bucket.go. A level is two numbers, whole
-- and fraction.

local function bucket()
  local function minus(whole, fraction, lessWhole, lessFraction)
    whole, fraction = whole - lessWhole, fraction - lessFraction
    if fraction < 0 then whole, fraction = whole - 1, fraction + window end
    if whole < 0 then return 0, 0 end
    return whole, fraction
  end

  local function drainsTo(target)
    local span, remainder = mulAddDiv(total - target, window, rest, count)
    return at + (remainder > 0 and span < FOREVER and span + 1 or span)
  end

  local levelWhole, levelFraction -- what used found

  local function used()
    levelWhole, levelFraction = minus(total, rest, mulAddDiv(now - at, count, 0, window))
    return levelFraction > 0 and levelWhole + 1 or levelWhole
  end

  local function fallsTo(target)
    local drained = drainsTo(target)
    return drained < expires and drained or expires
  end

  local function charge(n)
    if now < expires then total, rest = levelWhole, levelFraction end
    at, total = now, total + n
    expires = drainsTo(0)
    if id ~= 0 then mark = (mark + n) % 2^52 end
  end

  local function giveBack(n)
    local chargedSince = (mark - ticketMark) % 2^52
    if algorithm == LEAKY_BUCKET then
      if chargedSince ~= 0 then return end
      mark = (mark - n) % 2^52
    end
    local whole, fraction = minus(total, rest, chargedSince, 0)
    local ownWhole, ownFraction = minus(ticketCost, 0, mulAddDiv(at > ticketAt and at - ticketAt or 0, count, 0, window))
    if whole < ownWhole or whole == ownWhole and fraction < ownFraction then whole, fraction = ownWhole, ownFraction end
    if whole >= n then whole, fraction = n, 0 end
    total, rest = minus(total, rest, whole, fraction)
    expires = fallsTo(0)
  end

  return {used, fallsTo, charge, giveBack}
end
