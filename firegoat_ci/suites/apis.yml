# The bundled suite's products. All are made up. Each has owners (customers, say) who have items (invoices),
# under its own names, and its own way to authenticate, page, update and make a retry safe.
billing:
  product: Ledgerline
  about: sends invoices
  owner: customer
  item: invoice
  words: {owner: customer, title: memo, amount: amount_cents, day: issued_on, open: open, closed: void}
  close: void
  legacy: {amount: total_dollars, factor: 100}
  titles: [Hosting, Support plan, Onboarding, Overage, Training, Licence renewal]
  auth: bearer
  paging: cursor
  update: patch
  idempotency: Idempotency-Key
  ids: prefixed
helpdesk:
  product: Deskwren
  about: tracks support tickets
  owner: organization
  item: ticket
  words: {owner: organization_id, title: subject, amount: minutes_spent, day: opened_on, open: pending, closed: solved}
  close: solve
  legacy: {amount: hours_spent, factor: 60}
  titles: [Cannot sign in, Refund request, Slow dashboard, Broken link, Wrong address, Missing receipt]
  auth: basic
  paging: link
  update: put
  ids: numbers
shipping:
  product: Parcelmoth
  about: books parcel deliveries
  owner: sender
  item: parcel
  words: {owner: senderId, title: contents, amount: weightGrams, day: bookedOn, open: booked, closed: cancelled}
  close: cancel
  legacy: {amount: weightKg, factor: 1000}
  titles: [Books, Spare parts, Samples, Textiles, Glassware, Documents]
  auth: header
  paging: page
  update: patch
  versioned: true
  idempotency: X-Request-Id
  ids: uuids
storage:
  product: Blockfern
  about: rents out block storage
  owner: project
  item: volume
  words: {owner: project_id, title: display_name, amount: size_mib, day: created_on, open: attached, closed: detached}
  close: detach
  legacy: {amount: size_gib, factor: 1024}
  titles: [Database, Build cache, Logs, Backups, Uploads, Search index]
  auth: oauth
  paging: cursor
  update: put
  versioned: true
  idempotency: Client-Token
  ids: prefixed
library:
  product: Shelfmarten
  about: runs loans between libraries
  owner: borrower
  item: loan
  words: {owner: borrower, title: work, amount: loan_days, day: lent_on, open: lent, closed: returned}
  close: return
  legacy: {amount: loan_weeks, factor: 7}
  titles: [Atlas, Field guide, Yearbook, Grammar, Anthology, Parish register]
  auth: query
  paging: offset
  update: patch
  ids: numbers
rooms:
  product: Roomheron
  about: books meeting rooms
  owner: tenant
  item: booking
  words: {owner: tenantId, title: purpose, amount: durationMinutes, day: date, open: confirmed, closed: released}
  close: release
  legacy: {amount: durationHours, factor: 60}
  titles: [Board meeting, Interview, Workshop, Rehearsal, Sales call, Planning]
  auth: cookie
  paging: page
  update: put
  ids: uuids
fleet:
  product: Routebadger
  about: plans delivery trips
  owner: carrier
  item: trip
  words: {owner: carrier_id, title: route, amount: distance_m, day: planned_for, open: planned, closed: completed}
  close: complete
  legacy: {amount: distance_km, factor: 1000}
  titles: [Harbour loop, Airport run, North depot, Old town, Ring road, Market round]
  auth: oauth
  paging: link
  update: patch
  idempotency: Idempotency-Key
  ids: numbers
