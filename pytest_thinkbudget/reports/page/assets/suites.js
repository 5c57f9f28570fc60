// Shows one suite's results at a time. Without scripts, and in print, all of them show.

const suiteChoice = byId("suite-choice");
const suiteButtons = [...suiteChoice.elements];

function showSuite(id) {
  for (const button of suiteButtons) {
    button.checked = button.value === id;
    byId(button.value).classList.toggle("unchosen", !button.checked);
  }
}

suiteChoice.hidden = suiteButtons.length < 2;
suiteChoice.addEventListener("change", (event) => showSuite(event.target.value));
for (const link of document.querySelectorAll(".advice a")) {
  link.addEventListener("click", () => showSuite(link.hash.slice(1)));
}
const linked = suiteButtons.find((button) => `#${button.value}` === location.hash);
showSuite(linked?.value ?? "suite-0");
