// What the page shows is in its address, so reloading, Back and a shared link all restore it.
// Controls only change the address, and each part of the page follows that.

const followers = [];
const address = () => new URLSearchParams(location.hash.slice(1));
const showAddress = () => followers.forEach((follower) => follower(address()));

function follow(follower) {
  followers.push(follower);
  follower(address());
}

// An empty value takes its name out. `replaces` keeps a small step out of the history.
function go(changes, { replaces = false } = {}) {
  const all = Object.entries({ ...Object.fromEntries(address()), ...changes });
  const next = new URLSearchParams(all.filter(([, value]) => value !== ""));
  history[replaces ? "replaceState" : "pushState"](null, "", `#${next}`);
  showAddress();
}

addEventListener("popstate", showAddress);
addEventListener("pageshow", showAddress);

// Left to the browser, these would wipe the rest of the address.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const target = byId(link.hash.slice(1));
    go({ at: target.id, ...target.dataset });
    target.scrollIntoView();
  });
}
// Once the suites and the grid have their heights. After a reload the browser does this itself.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  addEventListener("load", () => byId(address().get("at"))?.scrollIntoView());
}
