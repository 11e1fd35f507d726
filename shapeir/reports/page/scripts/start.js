// Bringing the page to life.

// In a notebook's frame, following a link to a section would load the notebook itself.
find("nav").addEventListener("click", (event) => {
  const target = event.target.getAttribute("href");
  if (!target) return;
  event.preventDefault();
  find(target).scrollIntoView();
  find(target).focus({ preventScroll: true });
});

// The links that were written into messages when the page was made.
addEventListener("click", (event) => {
  const node = event.target.dataset?.node;
  if (node !== undefined) reveal(Number(node));
});

// The names that were written then wrap as those that the script writes do.
for (const element of document.querySelectorAll("header *, main *")) {
  const written = [...element.childNodes].filter((child) => child instanceof Text);
  for (const text of written) text.replaceWith(wrappable(text.data));
}

startSizes();
startDataSizes();
startFindings();
startExplorer();
startMemory();
startComparison();
startTensors();
startSearch();
startAddress();
