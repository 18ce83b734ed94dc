// Makes a part of the page equal to what the server sent. The server renders and
// escapes everything; no script builds markup.

// Nodes that stay are left in place, which keeps focus, selection and scrolling.
function patchChildren(parent, wanted) {
  let cursor = parent.firstChild;
  const removeUpTo = (end) => {
    while (cursor !== end) {
      const gone = cursor;
      cursor = cursor.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...wanted.childNodes]) {
    let match = cursor;
    while (child.id && match && match.id !== child.id) match = match.nextSibling;
    if (!match || match.nodeName !== child.nodeName || match.id !== child.id) {
      parent.insertBefore(child, cursor);
      continue;
    }
    removeUpTo(match);
    patch(match, child);
    cursor = match.nextSibling;
  }
  removeUpTo(null);
}

export function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  // What the reader is typing, choosing or has unfolded is theirs.
  if (node.matches("input:focus, select:focus, .copy")) return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open") continue;
    if (wanted.hasAttribute(name)) node.setAttribute(name, wanted.getAttribute(name));
    else node.removeAttribute(name);
  }
  patchChildren(node, wanted);
  if (node.matches("select")) node.value = node.querySelector("[selected]")?.value ?? "";
  if (node.matches("input")) node.value = node.defaultValue;
}
