// Format numbers, identifiers, timestamps and durations for display. Null becomes a dash.

export const MISSING = "–";

function createFormatter(options) {
  const numberFormat = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? MISSING : numberFormat.format(value));
}

const getDigitOptions = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });
const SIGNED = { signDisplay: "exceptZero" };
// At least this many significant digits, and every digit before the decimal point.
const getPrecisionOptions = (count) => ({
  maximumSignificantDigits: count,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export const formatNumber = createFormatter(getPrecisionOptions(4));
export const formatPrice = createFormatter(getPrecisionOptions(6));
export const formatAmount = createFormatter(getPrecisionOptions(3));
export const formatSignedAmount = createFormatter({ ...getPrecisionOptions(3), ...SIGNED });
export const formatDecimal = createFormatter({ ...getDigitOptions(2), signDisplay: "negative" });
export const formatShare = createFormatter({ style: "percent", signDisplay: "negative" });
export const formatPercent = createFormatter({ style: "percent", ...getDigitOptions(1) });
export const formatVolatility = createFormatter({ style: "percent", ...getDigitOptions(2) });
export const formatReturn = createFormatter({ style: "percent", ...getDigitOptions(1), ...SIGNED });

export const formatRatio = (ratio) => (ratio == null ? MISSING : `${formatDecimal(ratio)}×`);

export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

export const formatBlocks = (count) => formatCount(count, "block");

export const formatIdentifier = (name) => name.replaceAll("_", " ");

export const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatTimestamp = (time) =>
  new Date(time).toISOString().slice(0, 16).replace("T", " ");

/** Format a block's end. A daily block can end at the midnight after its trading date. */
export const formatBlockTime = (time, isDaily) =>
  isDaily ? formatTimestamp(new Date(time) - 1).slice(0, 10) : formatTimestamp(time);

export function formatDuration(seconds) {
  if (seconds == null) return MISSING;
  if (seconds < 1) return "under 1 s";
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} hours`;
  return `${Math.round(seconds / 86400)} days`;
}
