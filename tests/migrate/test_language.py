"""Corners of the language, against LuaJIT, as they are run and as they are migrated."""

import pytest

from tests.migrate.runners import as_migrated, as_run, by_luajit
from torchlegacy import lua

SNIPPETS = [
    # Scopes
    "local x = 1 do local x = 2 end local function f() return x end local x = 3 return f(), x",
    "local x, r = 1, '' for i = 1, 2 do r = r .. x local x = i + 5 end return r",
    "local x, r = 0, '' while x < 2 do x = x + 1 local x = 9 r = r .. x end return r",
    "local r = '' local x = 1 for i = 1, 2 do x = 5 do local x = 2 end end return x",
    "local t = {} for i = 1, 2 do local function f(n) return n == 0 and i or f(n - 1) end t[i] = f end return t[1](2)",
    "local t, i = {}, 0 ::top:: i = i + 1 local v = i t[i] = function() return v end if i < 2 then goto top end "
    "return t[1](), t[2]()",
    "local t = {} for i = 1, 2 do pcall(function() t[i] = function() return i end end) end return t[1](), t[2]()",
    "local t = {} for i = 1, 2 do local a, b = i, 0 t[i] = function() b = b + a return b end end t[1]() "
    "return t[1](), t[2]()",
    "local x = 1 local function f() local y = x local x = y + 1 return x end return f(), x",
    "local function f(a, a, _) return a end local _ = 5 return f(1, 2), (function(...) return _ end)(1)",
    "local string, math = 1, 2 return ('a'):rep(string + math)",
    "local é, e = 1, 2 local t = {é = 3} return é, e, t.é",
    "local f = function() return 1 end local f = function() return f() + 1 end return f()",
    "local r = '' for i = 1, 2 do local v if i == 1 then v = 1 end r = r .. tostring(v) end return r",
    # Control
    "local r = '' for i = 1, 3 do local k = 0 ::again:: k = k + 1 if i == 2 then break end "
    "if k < 2 then goto again end r = r .. i end return r",
    "local r = '' for i = 1, 3 do if i == 1 then goto a end if i == 2 then goto b end r = r .. 'x' ::a:: "
    "r = r .. 'a' ::b:: r = r .. 'b' end return r",
    "local n = 0 while (function() n = n + 1 return n < 3 end)() do end return n",
    "if false then elseif (function() local a = 1 return a end)() then return 'second' end",
    "local t = {1, 2, 3} for k in pairs(t) do t[k] = nil end return next(t)",
    "local t, n = {1}, 0 for i, v in ipairs(t) do n = n + 1 if i < 3 then t[i + 1] = 0 end end return n",
    "local n = 0 for _ in ipairs{1, nil, 3} do n = n + 1 end return n",
    "local function f(n) if n == 0 then return 0 end return 1 + f(n - 1) end return f(5000)",
    "local function f() return 1 + f() end return (pcall(f))",
    "local t = setmetatable({}, {__index = function(t, k) return t[k] end}) return (pcall(function() return t.x end))",
    # Order of evaluation
    "local t = {} local function f() t[#t + 1] = 'f' return 'v' end t[#t + 1] = f() return #t, t[1]",
    "local r = '' local function f(v) r = r .. v return v end local t = {a = f(1), f(2), [f(3)] = f(4)} "
    "t[f(5)] = f(6) return r",
    "local a a, a = 1, 2 local t = {[1] = 'key', 'item'} return a, t[1]",
    "local i = 0 local function f() i = i + 1 return 'v' end local t = {} t[i + 1] = f() return (next(t))",
    "local a = 1 local function f() a = 2 return 5 end local b = a or f() return b, a",
    # Numbers
    "local function f(n) if n == 0 then return 1 end return n * f(n - 1) end return f(25) % 1000, f(200)",
    "local a, b = 0, 1 for i = 1, 90 do a, b = b, a + b end return a % 10",
    "local h = 7 for i = 1, 30 do h = h * 31 + i end return h % 97",
    "local x = 1 for i = 1, 60 do x = x + x end return 'x' .. x",
    "local n = 1000000 return 'n' .. n * n * n, 1e308 * 10, -1e999, 5.3 % 0.1, 2 ^ 0.5",
    "local t = {} for w in ('1 2'):gmatch('%d') do t[#t + 1] = w end return t[1] * 2, t[1] + t[2]",
    "return ('%5d|%-5d|%05d|%+d|%8.2f|%e|%g'):format(1, 2, 3, 4, 5, 6, 7), ('%d'):format(3.0)",
    "local flag = true return flag == 1, 0 == false, (1 < 2) == true, 1 == 1.0",
    # Tables and strings
    "local s = 'abc' return s[1], s.x, s.len == string.len, #s",
    "local t = {__index = 1, __x__ = 2, __class__ = 3} return t.__index, t.__x__, t.__class__, t.__dict__",
    "local t = {} t[{}] = 1 return t[{}], t[{1, {2}}]",
    "local t = {size = function(self, n) return n end} local function f(o) return o:size(4) end return f(t)",
    "local function new(f) return {add = f} end local o = new(function(self, n) return n end) return o:add(4)",
    "local t = {n = 1} function t:sub(k) return self.n - k end local all = {t, 'abc'} "
    "return all[1]:sub(2), all[2]:sub(2)",
    "local a = setmetatable({}, {__lt = function() return 0 end, __mod = function() return 'm' end}) "
    "return a < a, a <= a, 1 % a",
    "local function f() return 1, 2 end local t = {f(), k = f(), f()} return #t, ({[0] = 0, f()})[2]",
    "return select('#', (function(...) return ... end)()), select('#', unpack({}, 1, 2))",
    "shared = 1 local chunk = loadstring('shared = shared + 1') chunk() return shared, _G.shared",
    "local old = tostring tostring = function() return 'mine' end local r = tostring(1) tostring = old return r",
]


@pytest.mark.parametrize("translated", [as_run, as_migrated])
@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_same_results_as_luajit(snippet, translated, tmp_path):
    lua.setup({"__name__": "test"})
    source = f"""
        local function text(...)
           local parts = {{}}
           for i = 1, select('#', ...) do parts[i] = tostring((select(i, ...))) end
           return table.concat(parts, ' ')
        end
        local function snippet() {snippet} end
        return text(snippet())"""
    assert translated(source, tmp_path) == by_luajit(source)
