-- Calls, tables, strings and garbage.
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
local total = fib(31)
for round = 1, 6 do
  local words = {}
  for i = 1, 40000 do words[i] = ("%05d"):format(i * 7919 % 100003):rep(2) end
  table.sort(words)
  total = total + select(2, table.concat(words, " "):gsub("%d+7", ""))
end
print(total)
