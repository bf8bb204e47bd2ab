// Colours source text. It only splits the text, and never parses any as markup.

const MOST_COLOURED = 4 << 20;
const anyWord = (list) => new RegExp(`\\b(?:${list.trim().split(/\s+/).join("|")})\\b`);

// A comment or a string that is never closed still matches, so that no text is searched twice.
const COMMENT = /\/\/.*|\/\*[^]*?(?:\*\/|(?![^]))/;
const QUOTED = /"(?:\\[^]|[^"\\\n])*"?|'(?:\\[^]|[^'\\\n])*'?/;
const NUMBER = /\b\d(?:[eE][-+]\d|[.']\d|\w)*/;

// Each rule is a style and a pattern. Of those that match at one place, the first wins.
const C = [
  ["c", COMMENT],
  ["s", /\b(?:u8|[uUL])?R"(?<fence>\w{0,16})\([^]*?(?:\)\k<fence>"|(?![^]))/],
  ["s", QUOTED],
  ["s", /<(?<=#[ \t]*include[ \t]*<)[^>\n]*>?/],
  ["k", /^[ \t]*#[ \t]*\w+/],
  [
    "k",
    anyWord(`alignas alignof asm auto bool break case catch char class co_await co_return co_yield
    concept const consteval constexpr constinit continue decltype default delete do double else enum
    explicit extern false float for friend goto if inline int long mutable namespace new noexcept
    nullptr operator private protected public register requires restrict return short signed sizeof
    static static_assert struct switch template this throw true try typedef typename union unsigned
    using virtual void volatile while`),
  ],
  ["n", NUMBER],
];
const RUST = [
  ["c", COMMENT],
  ["s", /\b[bc]?r(?<fence>#*)"[^]*?(?:"\k<fence>|(?![^]))/],
  ["s", /"(?:\\[^]|[^"\\])*"?|'(?:\\.[\w{}]{0,8}|[^'\\\n])'/],
  [
    "k",
    anyWord(`as async await break const continue crate dyn else enum extern false fn for if impl in
    let loop match mod move mut pub ref return self Self static struct super trait true type unsafe
    use where while`),
  ],
  ["n", NUMBER],
];
const PYTHON = [
  ["c", /#.*/],
  ["s", /(?<fence>"""|''')(?:\\[^]?|[^\\])*?(?:\k<fence>|(?![^]))/],
  ["s", QUOTED],
  [
    "k",
    anyWord(`False None True and as assert async await break class continue def del elif else except
    finally for from global if import in is lambda nonlocal not or pass raise return try while with
    yield`),
  ],
  ["n", NUMBER],
];
const GO = [
  ["c", COMMENT],
  ["s", /`[^`]*`?/],
  ["s", QUOTED],
  [
    "k",
    anyWord(`break case chan const continue default defer else fallthrough false for func go goto
    if import interface map nil package range return select struct switch true type var`),
  ],
  ["n", NUMBER],
];
const LANGUAGES = [
  [/\.go$/i, GO],
  [/\.(c|h|cc|hh|[ch]pp|[ch]xx|tcc)$/i, C],
  [/\.rs$/i, RUST],
  [/\.pyw?$/i, PYTHON],
];

// Gives a function that makes the pieces of the line with an index. It reads the text only as far
// as it has been asked.
function colourer(name, text, lines) {
  const rules = LANGUAGES.find(([ending]) => ending.test(name))?.[1];
  if (!rules || text.length > MOST_COLOURED) return (index) => [lines[index]];
  const any = new RegExp(rules.map(([, one], at) => `(?<rule${at}>${one.source})`).join("|"), "gm");
  const pieces = [[]];
  let end = 0;

  function add(piece, style) {
    piece.split("\n").forEach((part, at) => {
      if (at) pieces.push([]);
      if (part) pieces.at(-1).push([part, style]);
    });
  }

  return (index) => {
    while (pieces.length <= index + 1 && end < text.length) {
      const found = any.exec(text);
      add(text.slice(end, found?.index));
      if (found) add(found[0], rules.find((_, at) => found.groups[`rule${at}`])[0]);
      end = found ? any.lastIndex : text.length;
    }
    return (pieces[index] ?? []).map(([part, style]) =>
      style ? h(`span.${style}`, null, part) : part,
    );
  };
}
