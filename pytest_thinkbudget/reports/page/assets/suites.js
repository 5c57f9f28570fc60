// Shows one suite's results at a time. Without scripts, and in print, all of them show.

const suiteChoice = byId("suite-choice");
const suiteViews = [...document.querySelectorAll(".suite")];

suiteChoice.hidden = suiteViews.length < 2;
suiteChoice.addEventListener("change", (event) => go({ suite: event.target.value }));
follow((asked) => {
  const named = (view) => view.dataset.suite === asked.get("suite") || asked.has(view.id);
  const chosen = suiteViews.find(named) ?? suiteViews[0];
  suiteViews.forEach((view, at) => {
    suiteChoice.elements[at].checked = view === chosen;
    view.classList.toggle("unchosen", view !== chosen);
  });
});
