"""Random Lua programs that end, raise no error, and do not depend on the order of `pairs`."""

import random

NAMES = ["a", "b", "x", "n", "lambda", "class", "len", "range", "None", "self", "_", "lua", "G", "__v", "is"]
FIELDS = ["p", "q", "size", "class", "__k", "forward", "items"]
NUMBERS = ["0", "1", "2", "3", "7", "-1", "0.5", "2.25", "10", "1e3", "0x10", "1103515245", "0.1"]
STRINGS = ['""', '"a"', "'b c'", '"{x}"', '"it\'s"', r'"q\"\n"', '"é"', r'"\195"', r'"\169"', "[[--]]", '"%d"', '"#"']

PRELUDE = """
local function show(...)
   local parts = {}
   for i = 1, select('#', ...) do
      local v = select(i, ...)
      if type(v) == 'number' then
         parts[i] = v ~= v and 'nan' or v == 0 and '0' or tostring(v)
      elseif type(v) == 'table' or type(v) == 'function' then
         parts[i] = type(v)
      else
         parts[i] = type(v) .. ' ' .. tostring(v)
      end
   end
   output[#output + 1] = table.concat(parts, ',')
end
"""


class Generator:
    """Each variable keeps one sort of value: number, string, table, function, or any."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.scope = {}
        self.count = 0
        self.is_variadic = self.in_loop = False

    def program(self):
        return "output = {}" + PRELUDE + self.block(3, 14) + "\nreturn table.concat(output, '\\n')"

    def unique(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def variable(self, *sorts):
        names = [name for name, sort in self.scope.items() if sort in sorts]
        return self.pick(names) if names else None

    def one_of(self, depth, leaves, branches):
        return self.pick(branches if depth > 0 and self.random.random() < 0.75 else leaves)()

    def number(self, depth):
        def inner():
            return self.number(depth - 1)

        leaves = [lambda: f"({self.pick(NUMBERS)})", *[lambda: self.variable("number", "counter") or "4"] * 2]
        branches = [
            *[lambda: f"({inner()} {self.pick('+-*')} {inner()})"] * 3,
            # The sign of a whole zero is not kept, and a division would show it.
            lambda: f"({inner()} {self.pick('/%')} math.abs({inner()}))",
            lambda: f"({inner()} % {self.pick(['2', '5', '-3', '2147483648'])})",
            lambda: f"({inner()} ^ 2)",
            lambda: f"(- {inner()})",
            lambda: f"(#{self.string(depth - 1)})",
            lambda: f"({self.pick(['3', '2.5', '0x2'])!r} {self.pick('+*')} {inner()})",
            lambda: f"({self.anything(depth - 1)} and {inner()} or {inner()})",
            lambda: f"select('#', {self.values(depth - 1) or 'nil'})",
            lambda: f"math.floor({inner()})",
        ]
        return self.one_of(depth, leaves, branches)

    def string(self, depth):
        def inner():
            return self.string(depth - 1)

        def finite():
            return (
                f"(math.min(math.abs(tonumber({self.number(0)}) == 0 and 1 or #{inner()}), 99) / {self.pick('1235')})"
            )

        leaves = [lambda: f"({self.pick(STRINGS)})", lambda: self.variable("string") or "('s')"]
        branches = [
            lambda: f"({inner()} .. {self.pick([inner, finite])()} .. {inner()}):sub(1, 30)",
            lambda: f"('<' .. {self.pick([inner, finite])()} .. '>'):sub(-30)",
            lambda: f"{inner()}:{self.pick(['upper()', 'sub(2)', 'reverse()', 'sub(1, 1)'])}",
            lambda: f"string.format('%s|%5.1f|%-3d%%', {inner()}, {finite()}, {finite()}):sub(-30)",
            lambda: f"type(({self.anything(depth - 1)}))",
        ]
        return self.one_of(depth, leaves, branches)

    def table(self, depth):
        name = self.variable("table")
        if name and self.random.random() < 0.6:
            return name
        entries = [self.number(depth - 1) for _ in range(self.random.randrange(3))]
        entries += [f"{name} = {self.anything(depth - 1)}" for name in self.random.sample(FIELDS, self.pick([0, 1, 2]))]
        entries += [f"[{self.pick(['0', 'true', '1.5', '-1'])}] = {self.anything(0)}"] * self.pick([0, 0, 1])
        self.random.shuffle(entries)
        return "({" + ", ".join(entries) + "})"

    def place(self, depth):
        key = self.pick([*(f".{name}" for name in FIELDS), "[0]", "[true]", "['p']", "[1.5]"])
        return (self.variable("table") or self.table(depth)) + key

    def anything(self, depth):
        def inner():
            return self.anything(depth - 1)

        leaves = [
            lambda: self.pick(["nil", "true", "false", "0", "1", "''", "undefined"]),
            lambda: self.variable("any") or "nil",
            lambda: self.variable("any") or "false",
            lambda: self.number(depth),
            lambda: self.string(depth),
        ]
        branches = [
            *leaves,
            *[lambda: f"({inner()} {self.pick(['and', 'or', 'or', '==', '~='])} {inner()})"] * 4,
            lambda: f"(not {inner()})",
            lambda: f"({self.number(depth - 1)} {self.pick(['<', '<=', '>', '=='])} {self.number(depth - 1)})",
            lambda: self.place(depth - 1),
            lambda: self.table(depth - 1),
            lambda: "..." if self.is_variadic else "nil",
        ]
        return self.one_of(depth, leaves, branches)

    def values(self, depth):
        return ", ".join(self.anything(depth) for _ in range(self.random.randrange(4)))

    def call(self):
        """Calls stand only where nothing else in the statement can see what they change."""
        function = self.variable("function")
        return f"{function}({self.values(1)})" if function else f"select(2, 1, {self.anything(1)})"

    def function(self, depth, heading="function"):
        outer = dict(self.scope), self.is_variadic, self.in_loop
        parameters = self.random.sample(NAMES, self.random.randrange(3))
        self.scope |= dict.fromkeys(parameters, "any")
        self.is_variadic, self.in_loop = self.random.random() < 0.3, False
        body = self.block(depth - 1, 3, keeps_scope=True)
        if self.random.random() < 0.4:
            body += f"\nif {self.anything(1)} then return {self.values(1)} end"
        body += self.pick(["", f"\nreturn {self.values(2)}", f"\nreturn {self.number(2)}", f"\nreturn {self.call()}"])
        text = f"{heading}({', '.join(parameters + ['...'] * self.is_variadic)})\n{body}\nend"
        self.scope, self.is_variadic, self.in_loop = outer
        return text

    def block(self, depth, length, declared=None, keeps_scope=False):
        outer = dict(self.scope)
        self.scope |= declared or {}
        text = ";\n".join(self.statement(depth) for _ in range(self.random.randint(length // 2 + 1, length)))
        if not keeps_scope:
            self.scope = outer
        return text + ";"

    def loop_body(self, depth, declared=None):
        was_in_loop, self.in_loop = self.in_loop, True
        body = self.block(depth - 1, 4, declared)
        self.in_loop = was_in_loop
        return body

    def expression(self, sort):
        return {"number": self.number, "string": self.string, "table": self.table, "any": self.anything}[sort](2)

    def statement(self, depth):
        simple = [self.declare, self.declare, self.assign, self.assign, self.show, self.show, self.several, self.leave]
        compound = [self.conditional, self.counted, self.looping, self.define, self.closures, self.jump, self.method]
        return self.pick(compound)(depth) if depth > 0 and self.random.random() < 0.45 else self.pick(simple)()

    def declare(self):
        sort = self.pick(["number", "number", "string", "table", "any"])
        name, value = self.pick([*NAMES, self.unique("g")]), self.expression(sort)
        self.scope[name] = sort
        return f"{'local ' * (name in NAMES)}{name} = {value}"

    def assign(self):
        name = self.variable("number", "string", "table", "any")
        if name and self.random.random() < 0.7:
            return f"{name} = {self.expression(self.scope[name])}"
        return f"{self.place(1)} = {self.anything(2)}"

    def show(self):
        return f"show({self.pick([self.call, lambda: self.values(3), lambda: ', '.join(self.scope)])()})"

    def several(self):
        names = self.random.sample(NAMES, self.random.randint(1, 3))
        source = self.pick(
            [self.call(), self.values(2) or "nil", f"pcall({self.variable('function') or 'math.abs'}, 1)"]
        )
        targets = [self.variable("any") or self.place(0), self.place(0)]
        if self.random.random() < 0.3:
            return f"{', '.join(targets)} = {self.values(2) or 'nil'}"
        self.scope |= dict.fromkeys(names, "any")
        return f"local {', '.join(names)} = {source}"

    def leave(self):
        return f"if {self.anything(2)} then break end" if self.in_loop else self.show()

    def conditional(self, depth):
        text = f"if {self.anything(2)} then\n{self.block(depth - 1, 3)}\n"
        text += f"elseif {self.anything(2)} then\n{self.block(depth - 1, 2)}\n" * self.pick([0, 1])
        return text + f"else\n{self.block(depth - 1, 2)}\n" * self.pick([0, 1]) + "end"

    def counted(self, depth):
        name = self.pick(NAMES)
        bounds = self.pick(["1, 3", "3, 1, -1", "0, 1, 0.5", "1, 2.5", "2, 1", f"1, #{self.string(0)} % 3"])
        return f"for {name} = {bounds} do\n{self.loop_body(depth, {name: 'number'})}\nend"

    def looping(self, depth):
        counter, (key, item) = self.unique("k"), self.random.sample(NAMES, 2)
        if self.random.random() < 0.4:
            head = f"for {key}, {item} in {self.pick(['ipairs({})', 'next, {{unpack({})}}']).format(self.table(1))} do"
            return f"{head}\n{self.loop_body(depth, {key: 'number', item: 'number'})}\nend"
        body = f"{counter} = {counter} + 1;\n{self.loop_body(depth, {counter: 'counter'})}"
        forms = [f"while {counter} < 2 do\n{body}\nend", f"repeat local done = {counter} > 0; {body}\nuntil done"]
        return f"local {counter} = 0\n{self.pick(forms)}"

    def define(self, depth):
        name = self.unique("f")
        text = self.pick([f"local {name} = function", f"local function {name}", f"function {name}"])
        text = self.function(depth, text)
        self.scope[name] = "function"
        return text

    def closures(self, depth):
        kept, name, outer = self.unique("kept"), self.pick(NAMES), dict(self.scope)
        self.scope[name] = "number"
        was_in_loop, self.in_loop = self.in_loop, False
        body = (
            f"{self.block(0, 2, keeps_scope=True)}\n{kept}[#{kept} + 1] = {self.function(depth)};\n{self.block(0, 2)}"
        )
        self.scope, self.in_loop = outer, was_in_loop
        calls = f"for i = 1, 4 do show({kept}[i % 2 + 1](i)) end"
        return f"local {kept} = {{}}\nfor {name} = 1, 2 do\n{body}\nend\n{calls}"

    def method(self, depth):
        owner, name = self.unique("object"), self.pick(FIELDS)
        outer = dict(self.scope)
        self.scope["self"] = "table"
        definition = self.function(depth, f"function {owner}:{name}")
        self.scope = outer
        instance = self.pick([owner, f"setmetatable({{}}, {{__index = {owner}}})"])
        return f"local {owner} = {{}}\n{definition}\nshow({instance}:{name}({self.values(1)}))"

    def jump(self, depth):
        label, counter = self.unique("label"), self.unique("k")
        skip = f"if {self.anything(1)} then goto {label} end"
        return self.pick(
            [
                lambda: f"do {skip} do {self.block(depth - 1, 2)} end ::{label}:: end",
                lambda: f"for i = 1, 2 do {skip} do {self.loop_body(depth)} end ::{label}:: end",
                lambda: f"for i = 1, 2 do for j = 1, 2 do {skip} {self.loop_body(depth)} end show(i) ::{label}:: end",
                lambda: (
                    f"do local {counter} = 0 ::{label}:: {counter} = {counter} + 1; {self.block(depth - 1, 3)} "
                    f"if {counter} < 2 then goto {label} end end"
                ),
            ]
        )()
