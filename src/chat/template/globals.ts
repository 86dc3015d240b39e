/** What every chat template may use without defining it. The clock stands at the start of `date`, in English. */
export const templateGlobals = (date: string): Record<string, unknown> => ({
  ...{ true: true, false: false, none: null, True: true, False: false, None: null },
  raise_exception(message: string): never {
    throw new Error(message);
  },
  range(first: number, second?: number, step = 1): number[] {
    const [start, stop] = second === undefined ? [0, first] : [first, second];
    return Array.from({ length: Math.ceil((stop - start) / step) }, (_, i) => start + i * step);
  },
  strftime_now: (format: string): string => format.replace(/%(.)/g, (code) => datePart(date, code)),
});

function datePart(date: string, code: string): string {
  const named = (options: Intl.DateTimeFormatOptions): string =>
    new Date(date).toLocaleDateString("en-US", { ...options, timeZone: "UTC" });
  if (code === "%b" || code === "%B") return named({ month: code === "%b" ? "short" : "long" });
  if (code === "%a" || code === "%A") return named({ weekday: code === "%a" ? "short" : "long" });
  const [year, month, day] = date.split("-");
  const part = { "%Y": year, "%m": month, "%d": day, "%H": "00", "%M": "00", "%S": "00", "%%": "%" }[code];
  if (part === undefined) throw new Error(`strftime_now does not support ${code}`);
  return part;
}
