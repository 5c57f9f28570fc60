// The scripts in this folder are joined into one module, in the order that document.py lists.

const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en-US");

// Strings become text nodes. Nothing on this page is ever parsed as markup by a script.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}
