format-version: 1
host: api.acme.test
collections:
  teams:
    path: /v1/teams
    items: [{id: 1, name: Core}]
