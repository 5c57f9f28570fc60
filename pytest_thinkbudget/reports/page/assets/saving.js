// Saves a chart from the page itself, for a reader who was sent only this file, and copies code.

function svgAddress(svg) {
  return `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
}

async function pngAddress(svg) {
  const image = element("img", { src: svgAddress(svg) });
  await image.decode();
  const canvas = element("canvas", { width: 2 * image.width, height: 2 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

for (const figure of document.querySelectorAll("figure")) {
  const buttons = Object.entries({ svg: svgAddress, png: pngAddress }).map(([suffix, address]) => {
    const download = figure.dataset.file.replace(/svg$/, suffix);
    const onclick = async () => {
      element("a", { download, href: await address(figure.querySelector("svg")) }).click();
    };
    return element("button", { onclick, title: download }, `Save ${suffix.toUpperCase()}`);
  });
  figure.append(element("div", { className: "saving" }, ...buttons));
}

for (const code of document.querySelectorAll(".snippet")) {
  const onclick = async () => {
    getSelection().selectAllChildren(code);
    // A page that is served without TLS has no clipboard.
    await navigator.clipboard?.writeText(code.textContent.trimEnd());
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  const onblur = () => (button.textContent = "Copy");
  const button = element("button", { className: "copy", onclick, onblur }, "Copy");
  code.previousElementSibling.append(button);
}
