// The view's state, which is the URL's query. Controls marked data-view are bound to it by name.

const SEARCH_DELAY_MS = 150;

export const getView = () => new URLSearchParams(location.search);

export function setViewValues(name, values) {
  const view = getView();
  view.delete(name);
  for (const value of values) view.append(name, value);
  history.replaceState(null, "", `${location.pathname}${view.size ? "?" : ""}${view}`);
}

export function toggleViewValue(name, value, isOn) {
  setViewValues(name, [...getView().getAll(name).filter((each) => each !== value), ...(isOn ? [value] : [])]);
}

const listCheckboxes = (name) => [...document.querySelectorAll(`[type=checkbox][name=${name}]`)];

// A value whose checkbox is filtered out of the page stays selected.
function readCheckboxes({ name, dataset }) {
  const boxes = listCheckboxes(name);
  const hidden = getView().getAll(name).filter((value) => value && !boxes.some((box) => box.value === value));
  const values = [...hidden, ...boxes.filter((box) => box.checked).map((box) => box.value)];
  return values.length || !("hasDefault" in dataset) ? values : [""];
}

// Calls `onChange` with each control that changes the view.
export function bindViewControls(onChange) {
  let searchTimer = null;

  function applyControl(control) {
    const { name, value, type, dataset } = control;
    setViewValues(name, type === "checkbox" ? readCheckboxes(control) : value ? [value] : []);
    if (dataset.resets) setViewValues(dataset.resets, []);
    if (type === "submit") for (const box of listCheckboxes(name)) box.checked = false;
    onChange(control);
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest?.("button[data-view]:not([aria-disabled=true])");
    if (button) applyControl(button);
  });
  document.addEventListener("change", ({ target }) => {
    if (target.id === "select-all") {
      for (const box of listCheckboxes("run")) box.checked = target.checked;
      applyControl(listCheckboxes("run")[0]);
    } else if (target.matches("[data-view]:not([type=search])")) applyControl(target);
  });
  document.addEventListener("input", ({ target }) => {
    if (!target.matches("[data-view][type=search]")) return;
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => applyControl(target), SEARCH_DELAY_MS);
  });
  // A slow connection shows the page before this script has loaded.
  for (const box of document.querySelectorAll("[data-view][type=checkbox]")) {
    if (box.checked !== box.defaultChecked) applyControl(box);
  }
}
