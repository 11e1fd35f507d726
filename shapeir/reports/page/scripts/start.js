// Bringing the page to life.

// In a notebook's frame, following a link to a section would load the notebook itself.
find("nav").addEventListener("click", (event) => {
  const target = event.target.getAttribute("href");
  if (!target) return;
  event.preventDefault();
  find(target).scrollIntoView();
  find(target).focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  find("#tensors").scrollIntoView();
  find("#search").focus();
});

startSizes();
startFindings();
startExplorer();
startMemory();
startTensors();
