-- SlidingCounter, as in counter.go.

local function slidingCounter()
  local function counters(t)
    local start = t - t % window
    if at >= start then return start + window, total, rest end
    return start + window, 0, total
  end

  local function fallsFrom(t, target)
    local ends, current, previous = counters(t)
    if current > target then ends, current, previous = ends + window, 0, current end
    local overlap = mulAddDiv(target - current, window, window - 1, previous)
    return ends - (overlap < window and overlap or window)
  end

  local function used()
    local ends, current, previous = counters(now)
    return mulAddDiv(previous, ends - now, 0, window) + current
  end

  local function fallsTo(target)
    return target == 0 and expires or fallsFrom(now, target)
  end

  local function charge(n)
    local _, current, previous = counters(now)
    at, total, rest = now, current + n, previous
    expires = fallsFrom(now, 0)
  end

  local function giveBack(n)
    local start = at - at % window
    if ticketAt >= start then
      total = n < total and total - n or 0
    elseif ticketAt >= start - window then
      rest = n < rest and rest - n or 0
    end
    expires = fallsFrom(at, 0)
  end

  return {used, fallsTo, charge, giveBack}
end
