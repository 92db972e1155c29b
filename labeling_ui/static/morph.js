// Patches the page to match new HTML, leaving alone whatever the user is playing, reading or about to click.

const POINTER_REST_MS = 1500; // after which the user is no longer aiming
const CLIENT_ATTRIBUTES = ["open", "style"];
let pointer = { target: null, time: -Infinity, isPressed: false };

for (const name of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  document.addEventListener(name, ({ target, buttons }) => (pointer = { target, time: performance.now(), isPressed: buttons > 0 && name !== "pointercancel" }), true);
}

export const isPointerPressed = () => pointer.isPressed;
const isAimedAt = (node) => performance.now() - pointer.time < POINTER_REST_MS && node.contains(pointer.target);
const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;

function isInUse(node) {
  const videos = isElement(node) ? [node, ...node.querySelectorAll("video")] : [];
  return node.contains(document.activeElement) || isSelected(node) || videos.some((video) => video.paused === false);
}

function morphAttributes(current, next) {
  for (const { name } of [...current.attributes]) {
    if (!next.hasAttribute(name) && !CLIENT_ATTRIBUTES.includes(name)) current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name !== "open" && current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
}

// Parsed again in this document, since a video that another one created loses its `muted` state.
function createNode(parent, next) {
  if (!isElement(next)) return document.importNode(next);
  const range = document.createRange();
  range.selectNodeContents(parent);
  return range.createContextualFragment(next.outerHTML).firstChild;
}

// Children are matched by tag and id, in order. A change of structure may wait for a later poll.
function morphChildren(parent, nextParent, force) {
  const unmatched = [...parent.childNodes];
  const pairs = [...nextParent.childNodes].map((next) => {
    const index = unmatched.findIndex((node) => node.nodeName === next.nodeName && node.id === next.id);
    return [index < 0 ? null : unmatched.splice(index, 1)[0], next];
  });
  for (const [node, next] of pairs) if (node) morph(node, next, force);

  const kept = pairs.map(([node]) => node).filter((node) => node && isElement(node));
  const isReordered = [...parent.children].filter((child) => !unmatched.includes(child)).some((child, index) => child !== kept[index]);
  if (!force && (isAimedAt(parent) || unmatched.some(isInUse) || (isReordered && isInUse(parent)))) return;
  for (const node of unmatched) node.remove();
  let cursor = parent.firstChild;
  for (const [node, next] of pairs) {
    if (node && (node === cursor || (isElement(node) && !isReordered))) cursor = node.nextSibling;
    else parent.insertBefore(node ?? createNode(parent, next), cursor);
  }
}

// `force` is for the result of the user's own action, which must be shown at once.
export function morph(current, next, force) {
  if (current.isEqualNode(next) || current.matches?.("[name=nonce], [name=csrf_token]")) return;
  if (isElement(current)) {
    morphAttributes(current, next);
    morphChildren(current, next, force);
  } else if (force || !isSelected(current)) current.nodeValue = next.nodeValue;
}
