// Makes a part of the page like the same part of a newer copy, and changes no more than it must.
// Nodes that stay keep their focus, their scroll position and what is selected in them.

/**
 * Whether a person is in the middle of something here, which an update would take from them.
 * @param {Element} element
 * @returns {boolean}
 */
function isInUse(element) {
  // Rows stay put while one is selected, has the keyboard, or is being asked about.
  if (element.hasAttribute("data-rows")) {
    return element.querySelector(":checked, :focus-visible, :popover-open") !== null;
  }
  if (element instanceof HTMLFormElement) {
    const isTyping = element.querySelector(":is(input, select, textarea):focus") !== null;
    return isTyping || element.hasAttribute("data-edited");
  }
  return element.hasAttribute("data-own");
}

/**
 * Whether it holds something that must not be lost, even if the newer copy lacks it.
 * @param {Node} node
 * @returns {boolean}
 */
function holdsWork(node) {
  const work = "[data-edited], [data-rows] :checked";
  return node instanceof Element && (node.matches(work) || node.querySelector(work) !== null);
}

/**
 * Two nodes with the same key stand for the same thing.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  const own = node instanceof Element ? (node.getAttribute("data-key") ?? node.getAttribute("id")) : null;
  return `${node.nodeName} ${own}`;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphAttributes(old, fresh) {
  // Whether a <details> is open is the reader's choice.
  const names = new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh It may lose its children.
 */
// biome-ignore lint/correctness/noUnusedVariables: app.js calls it.
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isInUse(old) || old.isEqualNode(fresh)) return;
  morphAttributes(old, fresh);

  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of [...old.childNodes].reverse()) {
    const same = unused.get(keyOf(child)) ?? [];
    same.push(child);
    unused.set(keyOf(child), same);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = unused.get(keyOf(child))?.pop();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const child of [...unused.values()].flat()) {
    if (!holdsWork(child)) child.remove();
  }

  // A node that is moved loses its focus and its scroll position. So the one with the focus never is,
  // and no element is moved for the sake of text or of a node that is left over.
  const isWanted = new Set(wanted);
  let next = old.firstChild;
  for (const child of wanted) {
    if (child instanceof Element && child.parentNode === old) {
      while (next && !(next instanceof Element && isWanted.has(next))) next = next.nextSibling;
    }
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}
