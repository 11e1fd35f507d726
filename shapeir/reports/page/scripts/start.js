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

startSizes();
startDataSizes();
startFindings();
startExplorer();
startMemory();
startComparison();
startTensors();
startSearch();
startAddress();
