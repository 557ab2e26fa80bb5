// Views return plain descriptions of elements, and patch() changes the page to match. Elements
// that stay keep their focus and selection. Strings only ever become text nodes or attributes.

// h describes an element. Props are attributes, "on..." listeners, "style" (CSS text), the live
// "value" of a field, and a "key" that tells the element from its siblings.
export function h(tag, props, ...children) {
  const kept = children.flat(Infinity).filter((child) => child || child === 0);
  return { tag, props: props ?? {}, children: kept.map((child) => (child.tag ? child : String(child))) };
}

const descriptions = new WeakMap();

export function patch(parent, children) {
  const old = new Map();
  const oldKey = keyMaker();
  for (const node of parent.childNodes) old.set(oldKey(descriptions.get(node) ?? ""), node);
  const newKey = keyMaker();
  const nodes = children.map((child) => {
    const key = newKey(child);
    const node = old.get(key) ?? (child.tag ? document.createElement(child.tag) : document.createTextNode(""));
    old.delete(key);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, i) => {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, children[i]);
  });
}

// Siblings of one tag and key are told apart by their order.
function keyMaker() {
  const counts = new Map();
  return (child) => {
    const kind = `${child.tag}/${child.props?.key}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${counts.get(kind)}/${kind}`;
  };
}

function update(node, wanted) {
  const had = descriptions.get(node);
  if (had === wanted) return;
  descriptions.set(node, wanted);
  if (!wanted.tag) {
    node.data = wanted;
    return;
  }
  patch(node, wanted.children);
  for (const name in { ...had?.props, ...wanted.props }) {
    if (name !== "key" && had?.props[name] !== wanted.props[name]) set(node, name, wanted.props[name]);
  }
}

function set(node, name, value) {
  if (name.startsWith("on") || name === "value") node[name] = value;
  else if (name === "style") node.style.cssText = value ?? "";
  else if (value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
