// Select the displayed time and the comparison time, and step through the blocks.

import { fetchSharedJson } from "./api.js";
import { selectElement, setChildren } from "./dom.js";
import { formatBlockTime } from "./formatting.js";
import { createSection } from "./section.js";
import { setState, toTimestamp } from "./state.js";

const DAY_MS = 86400000;
const PLAY_INTERVAL_MS = 800;

/** Fetch the reading of the block that is `offset` blocks after the selected one. */
export const fetchReading = ({ market, time, status }, offset) =>
  fetchSharedJson("reading", { market, time: time ?? status.time, offset });

export const fetchComparisonTime = async (context) =>
  context.state.since ?? (await fetchReading(context, -context.state.lag)).time;

export const selectTime = (time) => setState({ time, order: null });

function renderTimeInput(input, time, isDaily) {
  // Do not overwrite what the user is typing.
  if (input === document.activeElement) return;
  const type = isDaily ? "date" : "datetime-local";
  if (input.type !== type) input.type = type;
  input.value = time ? formatBlockTime(time, isDaily).replace(" ", "T") : "";
}

function addTimeListener(input, applyTime) {
  input.addEventListener("change", () => {
    // A year that is still being typed, such as 0020, is a valid value.
    if (input.value && !/^[12]\d{3}-/.test(input.value)) return;
    const offset = input.type === "date" ? DAY_MS : 0;
    applyTime(input.value ? toTimestamp(input.valueAsNumber + offset) : null);
  });
}

export function createTimeSelectionUpdater() {
  const bar = selectElement("#moment");
  const [timeInput, sinceInput, playButton] = ["#time", "#since", "#play"].map((id) =>
    selectElement(id),
  );
  let context, playTimer;
  let lastStep = Promise.resolve();

  /** Move by one step, and return whether a further block follows. */
  async function moveTime(direction) {
    const { state, status, time: startTime } = context;
    const { time, next } = await fetchReading(context, direction * state.step);
    if (context.time !== startTime) return false;
    // The heat map retains the row order of the time at which the stepping began.
    setState(
      { time, order: state.order ?? startTime ?? status.time },
      { replace: Boolean(state.order) },
    );
    return Boolean(next);
  }

  // Steps are queued, so that each of several quick clicks counts.
  const queueStep = (direction) =>
    (lastStep = lastStep
      .then(() => moveTime(direction))
      .catch(({ message }) =>
        setChildren(selectElement(".message", bar), `Cannot step: ${message}`),
      ));

  function stopPlaying() {
    clearTimeout(playTimer);
    playTimer = undefined;
    setChildren(playButton, "Play");
  }

  async function playFrame() {
    const timer = playTimer;
    const isLoading = selectElement("[aria-busy]:not([hidden])");
    const hasNext = context.time && !bar.hidden && (isLoading || (await queueStep(1)));
    if (timer !== playTimer) return;
    if (hasNext) playTimer = setTimeout(playFrame, PLAY_INTERVAL_MS);
    else stopPlaying();
  }

  playButton.onclick = () => {
    if (playTimer) return stopPlaying();
    setChildren(playButton, "Pause");
    playTimer = setTimeout(playFrame);
  };
  selectElement("#step-back").onclick = () => context.status.time && queueStep(-1);
  selectElement("#step-forward").onclick = () => context.time && queueStep(1);
  selectElement("#live").onclick = () => {
    stopPlaying();
    setState({ time: null, order: null, alert: null, from: null, to: null });
    selectElement("#step-back").focus();
  };
  addTimeListener(timeInput, selectTime);
  addTimeListener(sinceInput, (since) => setState({ since }));

  // The end of the block that is shown, which can precede the selected time.
  let blockEnd;
  function renderLabel() {
    const { time, isDaily, isReachable } = context;
    const pastLabel = blockEnd ? `Past: ${formatBlockTime(blockEnd, isDaily)}` : "Past";
    const liveLabel = isReachable ? "Live" : "Last known";
    setChildren(selectElement("#moment-label"), time ? pastLabel : liveLabel);
  }
  const updateBlockEnd = createSection(bar, {
    load: (context) => (context.time ? fetchReading(context) : { time: context.status.time }),
    render({ time }, { time: selectedTime, isDaily }) {
      blockEnd = selectedTime && time;
      renderLabel();
      renderTimeInput(timeInput, time, isDaily);
    },
    clear() {
      blockEnd = undefined;
      renderLabel();
    },
  });
  return (newContext) => {
    context = newContext;
    document.body.classList.toggle("past", Boolean(context.time) && !bar.hidden);
    playButton.hidden = selectElement("#live").hidden = !context.time;
    selectElement("#step-forward").ariaDisabled = String(!context.time);
    renderTimeInput(sinceInput, context.state.since, context.isDaily);
    updateBlockEnd(context);
    renderLabel();
  };
}
