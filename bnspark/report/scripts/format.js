// Formatting of numbers and shell arguments.

const DASH = "–";
const formats = {
  integer: new Intl.NumberFormat("en", { maximumFractionDigits: 0 }),
  short: new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }),
};

export const formatInteger = (value) => (value === null || value === undefined ? DASH : formats.integer.format(value));

export function formatNumber(value) {
  if (value === null || value === undefined) return DASH;
  if (value !== 0 && Math.abs(value) < 1e-4) return value.toExponential(1);
  return Math.abs(value) >= 1000 ? formatInteger(value) : formats.short.format(value);
}

export const formatSignedNumber = (value) => (value < 0 ? "−" : "+") + formatNumber(Math.abs(value));

// Rounds `value` to about a hundredth of `scale`, so that a large mean keeps the digits that its deviation affects.
export function formatValue(value, scale) {
  if (!Number.isFinite(value)) return DASH;
  const decimals = scale > 0 ? 2 - Math.floor(Math.log10(scale)) : 6;
  if (decimals > 8 || Math.abs(value) >= 1e15) return value ? value.toExponential(2) : "0";
  return value.toLocaleString("en", { maximumFractionDigits: Math.max(decimals, 0), signDisplay: "negative" });
}

// 0% and 100% are reserved for probabilities of 0 and 1; nearby values do not round to them.
export function formatPercent(fraction) {
  if (!Number.isFinite(fraction)) return DASH;
  if (fraction === 0) return "0%";
  if (fraction > 1 - 1e-12) return "100%";
  if (fraction < 0.0005) return "<0.1%";
  return fraction >= 0.9995 ? ">99.9%" : `${(fraction * 100).toFixed(1)}%`;
}

// A margin of error in percentage points, rounded up.
export const formatPoints = (fraction) => `${(Math.ceil(fraction * 1000) / 10).toFixed(1)} points`;

export const formatRoundedPercent = (fraction) => `${Math.round(fraction * 100)}%`;

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatInteger(count)} ${count === 1 ? singular : plural}`;

export const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatDuration = (seconds) => (seconds < 0.005 ? "<0.01 s" : `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`);

export function quoteShellArgument(text) {
  return /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}
