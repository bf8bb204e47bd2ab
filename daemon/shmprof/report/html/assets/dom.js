// Making and updating elements. Every string becomes a text node or an attribute, and never markup.

const isAbsent = (value) => value === null || value === undefined || value === false;

// `name` is a tag with its classes, such as "td.name". An attribute named on... is a listener.
function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.filter(Boolean).join(" ");
  for (const key in attributes) {
    const value = attributes[key];
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (!isAbsent(value)) element.setAttribute(key, value === true ? "" : value);
  }
  for (const child of children.flat(3)) if (!isAbsent(child) && child !== "") element.append(child);
  return element;
}

// Gives an element new children. Those that it has are changed in place, so that the focus, a
// selection and a click under way outlast an update. They keep their listeners, and stay open.
function update(element, ...children) {
  patchChildren(element, h("div", null, ...children));
}

function patchChildren(old, wanted) {
  const [present, needed] = [[...old.childNodes], [...wanted.childNodes]];
  needed.forEach((node, at) => {
    const own = present[at];
    if (!own) old.append(node);
    else if (own.nodeName !== node.nodeName) own.replaceWith(node);
    else if (!own.isEqualNode(node)) patch(own, node);
  });
  for (const node of present.slice(needed.length)) node.remove();
}

function patch(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = wanted.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, wanted);
}

// Single keys, which do nothing while the user types.
function bindKeys(actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches?.("input:not([type=checkbox]), select:not(#goal)");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

// A browser can refuse storage, and too many changes of the history. The page works without them.
function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

// The history's entry keeps where the user was, so that Back returns there.
const place = {
  get: () => history.state ?? {},
  set: (fields, url) => attempt(() => history.replaceState({ ...place.get(), ...fields }, "", url)),
  follow(describe) {
    history.scrollRestoration = "manual";
    const save = () => place.set(describe());
    addEventListener("scrollend", save);
    for (const event of ["click", "keydown"]) addEventListener(event, save, true);
  },
};
