const texts = [
  args.when,
  '2024',
  '2024-03',
  '2024-03-10',
  '2024-03-10T02:30',
  '2024-03-10T02:30:00+05:30',
  '2024-03-10 02:30:15',
  '2024-13-01',
]
texts.push(
  'March 7, 2021',
  'Mar 7 2021 10:00 PM',
  '7 Mar 2021 10:00:00 GMT+0200',
  'Sun, 07 Mar 2021 10:00:00 GMT',
  '3/7/2021',
  '2021/03/07',
  'soon',
  '',
)
texts.push(
  '2024-02-30',
  '2024-03-10T24:00:00Z',
  '2024-03-10T02:30:00.123456Z',
  '+012024-01-01T00:00:00Z',
  '2024-3-7',
  '2024-03-10 02:30:15 UTC',
)
for (const date of [
  ...texts.map((text) => new Date(text)),
  new Date(0),
  new Date(-1e12),
  new Date(99, 12, 32, 25),
  new Date(8.64e15 + 1),
]) {
  log(
    [
      date.getTime(),
      date.toJSON(),
      `${date}`,
      date.toUTCString(),
      date.toDateString(),
      date.toTimeString(),
      date.getDay(),
      date.getTimezoneOffset(),
    ].join('|'),
  )
}
const moved = new Date(new Date(args.when))
moved.setFullYear(2025)
moved.setUTCDate(moved.getDate() - 45)
class Deadline extends Date {
  get year() {
    return this.getFullYear()
  }
}
return [
  moved,
  moved - new Date(0),
  Date.UTC(2020, 1),
  Date.parse(args.when),
  new Deadline(0).year,
  moved instanceof Date,
  moved.constructor === Date,
  Date.name,
]
