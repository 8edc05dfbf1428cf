-- FixedWindow, as in fixed.go.

local function fixedWindow()
  local function used() return total end

  local function fallsTo() return expires end

  local function charge(n)
    if total == 0 and window == 0 then
      expires = now < periodEnd and periodEnd or nextPeriodEnd
    elseif total == 0 then
      expires = now - now % window + window
    end
    total = total + n
  end

  local function giveBack(n)
    total = n < total and total - n or 0
    if total == 0 then expires = at end
  end

  return {used, fallsTo, charge, giveBack}
end
