// Typing a size, key by key. The sizes on the way to a number must leave no trace.

const TYPING_PAUSE = 1500; // milliseconds without a key, after which a number is judged

/** The field whose text may be half typed, so that it is not yet in `typed`, and its timer. */
let draft = null;
let lastInsertion = null;
let isMousePress = false;

function dropDraft() {
  clearTimeout(draft?.timer);
  draft = null;
}

function settle() {
  if (sizes.isAccepted && !draft) settled = sizes;
}

/** Puts a whole number into a field. */
function retype(dim, text) {
  dropDraft();
  if (inputs.has(dim) && inputs.get(dim).value !== text) inputs.get(dim).value = text;
  setSize(dim, text);
  settle();
}

function finishTyping() {
  if (draft) retype(draft.dim, inputs.get(draft.dim).value);
  settle();
}

function awaitPause() {
  clearTimeout(draft.timer);
  const isNumber = parsed(inputs.get(draft.dim).value) !== null;
  if (isNumber) draft.timer = setTimeout(finishTyping, TYPING_PAUSE);
}

/** A number was whole, even with no Enter, if it is typed over, or is deleted after a pause. */
function noticeNewEdit({ target, inputType }) {
  const isDeletion = inputType.startsWith("delete");
  const isReplaced = target.selectionEnd - target.selectionStart === target.value.length;
  const hasStood = lastInsertion !== null && Date.now() - lastInsertion > TYPING_PAUSE;
  if (isReplaced || (isDeletion && hasStood)) settle();
  lastInsertion = isDeletion ? null : Date.now();
}

/** Shows a size that works at once. Any other waits, as it may be the start of one that does. */
function editSize(dim, event) {
  const text = event.target.value;
  const isKeystroke = /^delete|Composition/.test(event.inputType) || event.data?.length === 1;
  if (draft && draft.dim !== dim) finishTyping();
  if (!isKeystroke) return retype(dim, text);
  dropDraft();
  if (judged(new Map(typed).set(dim, text)).isAccepted) return setSize(dim, text);
  draft = { dim };
  awaitPause();
  if (sizes.isAccepted && settled && sizes !== settled) setSize(dim, settled.entries.get(dim));
  else keepingPlace(showStatus);
}

function pressInSize(dim, event) {
  const direction = { ArrowUp: 1n, ArrowDown: -1n }[event.key];
  if (direction || event.key === "Enter") finishTyping();
  if (!direction) return;
  event.preventDefault();
  const size = nextSize(dim, direction);
  if (size !== null) return retype(dim, `${size}`);
  const remark = `No ${direction > 0n ? "larger" : "smaller"} ${dim.label} was found that works.`;
  keepingPlace(() => showStatus(remark));
}

/** Judging a draft redraws the page, so between a press and its click it would lose the click. */
function leaveSize() {
  if (!draft || !isMousePress) finishTyping();
}

function startTyping() {
  addEventListener("pointerdown", () => draft && awaitPause());
  addEventListener("mousedown", () => {
    isMousePress = true; // the focus moves straight after this event, also for a tap
    setTimeout(() => (isMousePress = false));
  });
  const finishIfLeft = () =>
    draft && document.activeElement !== inputs.get(draft.dim) && finishTyping();
  addEventListener("click", finishIfLeft, { capture: true });
}
