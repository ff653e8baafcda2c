# The English words that the guess knows. They are words, never the names of particular tools.

# For each effect: the words that are only ever verbs, and those that also name things, as in `get_commit`.
verbs:
  reads:
    only:
      get fetch retrieve describe show find lookup look inspect explain browse compare calculate compute analyze
      analyse summarize summarise enumerate discover detect identify predict suggest recommend determine exists
      whoami grep ls cat geocode is has think
    alsoNouns:
      list search read view query check count scan diff preview estimate validate peek ping forecast echo
  unclear:
    only:
      convert resolve generate verify select perform take parse extract render translate simulate ask scrape crawl
      wait navigate obtain
    alsoNouns:
      open load export download test capture watch process call request use make build
  adds:
    only:
      create add append insert prepend mkdir attach annotate subscribe enroll react
    alsoNouns:
      new duplicate fork clone star pin follow bookmark draft
  changes:
    only:
      edit modify alter write rewrite upsert put rename move mv cp assign enable disable activate deactivate toggle
      mark save adjust increment incr decrement decr configure manage mutate apply connect disconnect register join
      mute hide suspend pause resume accept acknowledge ack dismiss ensure initialize init allocate acquire reserve
      renew extend resize reorder shuffle fill submit attest associate dissociate provision authorize authenticate
      sign migrate optimize rebuild remember raise increase decrease decline snooze seed populate ingest amend bind
      logout logoff signout log-out log-off sign-out
    alsoNouns:
      update set change patch commit checkout switch close lock link tag label store upload import install sync
      refresh copy archive scale start launch schedule share fix repair upgrade downgrade complete login setup stash
      pull grant claim record log index format vote rate backup leave
  final:
    only:
      delete del remove rm rmdir unlink destroy purge erase wipe truncate overwrite replace clear flush prune
      cleanup kill terminate revoke uninstall evict expire discard forget pop dequeue enqueue consume cancel abort
      revert restore rollback rebase squash rotate reboot shutdown kick drain nuke shred redact anonymize invalidate
      vacuum void execute exec eval evaluate invoke send publish broadcast pay buy sell withdraw approve reject
      promote demote restart reset finalize retire spawn poweroff teardown power-off power-down power-cycle
      shut-down tear-down
    alsoNouns:
      drop run trigger dispatch deploy merge push post reply forward release transfer charge refund stop ban invite
      notify block clean trash empty trim place book swap burn mint redeem retry click press tweet receive

# A name that has no verb and ends in one of these words asks for information.
facts:
  status info information details stats statistics history logs metrics health version summary overview schema
  metadata help usage tree docs documentation

# To create one of these is to send, spend or run something.
outward:
  payment payout refund charge transfer transaction withdrawal order trade purchase message email mail sms tweet
  notification invitation deployment dispatch execution run bet bid call

# One of these costs money, or starts work, from the moment that it is made.
billed:
  instance server vm machine droplet cluster node pool volume disk balancer lb gateway addon dyno warehouse sandbox
  reservation booking seat license licence subscription campaign ad shipment pipeline build job

# Like a verb that adds, these can raise a bill.
growing:
  provision allocate reserve renew extend resize scale upgrade launch start
