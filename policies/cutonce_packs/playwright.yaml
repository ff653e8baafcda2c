# For npm's @playwright/mcp.
#
# Looking is free, and so is acting on a local page. To act on any other page needs a person,
# who sees the page and the element as the browser has them.
version: 1

scopedBy: []

vars:
  hosts: [localhost, 127.0.0.1, "[::1]"]  # Where an agent may browse freely.
  # Finds the host of a web address. One with a user name or a backslash before its path has none.
  host: '^(?:https?://)?([\w.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?(?:[/?#]|$)'
  # Runs in the page, on the element or else on the one in focus. The rules let exactly this function through.
  describe: |-
    (given) => {
      const start = given?.nodeType ? given : document.activeElement ?? document.documentElement;
      const at = start.closest('a, button, input, select, textarea, summary, [role=button], [role=link]') ?? start;
      const short = (text) => (text ?? '').replace(/\s+/g, ' ').trim().slice(0, 160);
      const value = ['submit', 'button', 'reset'].includes(at.type) ? at.value : '';
      const names = [at.innerText, value, at.labels?.[0]?.innerText, at.querySelector('[alt]')?.alt,
        ...['aria-label', 'alt', 'title', 'placeholder'].map((name) => at.getAttribute(name))];
      const form = at.form && (at.getAttribute('formaction') ?? at.form.getAttribute('action'));
      const next = form ?? at.getAttribute(at.localName == 'iframe' ? 'src' : 'href');
      const page = () => { try { return top.location.href } catch { return [...location.ancestorOrigins].pop() } };
      return Object.fromEntries(Object.entries({
        page: page() || 'unknown',
        title: short(document.title),
        frame: window != top && (location.protocol == 'about:' ? origin : location.href),
        element: [at.getAttribute('role') ?? at.localName, ...new Set(names.map(short).filter(Boolean))].join(' | '),
        within: short(at.parentElement?.closest('tr, li, form, dialog, [role=row], [role=dialog]')?.innerText),
        leadsTo: next && !next.startsWith('javascript:') && new URL(next, document.baseURI).href,
      }).filter(([, each]) => each));
    }

rules:
  - tools:
      - self.browser_snapshot
      - self.browser_find
      - self.browser_take_screenshot
      - self.browser_console_messages
      - self.browser_network_request*
      - self.browser_evaluate
    when: has(args.filename)
    risk: destructive
    reason: With `filename`, it replaces that file.
  - tools:
      - self.browser_snapshot
      - self.browser_find
      - self.browser_take_screenshot
      - self.browser_console_messages
      - self.browser_network_request*
      - self.browser_wait_for
    risk: read
  - tools: self.browser_evaluate
    when: args.function == vars.describe
    risk: read
  - tools: self.browser_tabs
    when: args.action == 'list'
    risk: read
  - tools: [self.browser_navigate, self.browser_tabs]
    when: >-
      !has(args.url) || args.url == 'about:blank' || regex.extract(args.url, vars.host).orValue('') in vars.hosts
    risk: reversible
    gate: allow
  - tools: [self.browser_navigate, self.browser_tabs]
    when: args.url.matches('^https?://')
    risk: reversible
  - tools: self.browser_drop
    when: has(args.paths)
    risk: destructive
  - tools: [self.browser_navigate_back, self.browser_hover, self.browser_resize, self.browser_emulate_media, self.browser_close]
    risk: reversible
    gate: allow
  # Below, these turn out to be destructive unless the page is local.
  - tools:
      - self.browser_click
      - self.browser_type
      - self.browser_press_key
      - self.browser_select_option
      - self.browser_fill_form
      - self.browser_drag
      - self.browser_drop
      - self.browser_handle_dialog
    risk: reversible
    gate: allow
  - tools: [self.browser_navigate, self.browser_tabs, self.browser_evaluate, self.browser_run_code*, self.browser_file_upload]
    risk: destructive

tools:
  self.browser_click: &act
    fixed: {element: null}  # The agent's own label for the element, which nobody should rely on.
    plan:
      - {id: targets, value: ["${{ args.target }}"]}
      # A snapshot of one element would make the server forget the references to all others.
      - &look
        id: seen
        forEach: targets
        call: self.browser_evaluate
        with: {target: "${{ item }}", function: "${{ vars.describe }}"}
      - &parse
        id: elements
        value: >-
          ${{ seen.map(each, fromJson(regex.extract(each.text, r'(?s)^### Result\n(\{.*?\n\})').value())) }}
    # Cutonce's console is on a local host too, and no agent may press its buttons.
    destructiveWhen: >-
      elements.exists(each, each.?title.orValue('').endsWith('· Cutonce') || ['page', 'frame', 'leadsTo'].exists(key,
        key in each && !(regex.extract(each[key], vars.host).orValue('') in vars.hosts)))
    impact: ${{ elements }}
    touches: "'page:' + elements[0].page"
  self.browser_type: *act
  self.browser_select_option: *act
  self.browser_drop: *act
  self.browser_drag:
    <<: *act
    fixed: {startElement: null, endElement: null}
    plan: [{id: targets, value: ["${{ args.startTarget }}", "${{ args.endTarget }}"]}, *look, *parse]
  self.browser_fill_form:
    <<: *act
    fixed: {}
    plan: [{id: targets, value: "${{ args.fields == [] ? [null] : pluck(args.fields, 'target') }}"}, *look, *parse]
  self.browser_press_key:
    <<: *act
    fixed: {}
    plan: [{id: targets, value: [null]}, *look, *parse]

  # No script runs while a dialog is open, and its tab is listed with no title.
  self.browser_handle_dialog:
    plan:
      - {id: tabs, call: self.browser_tabs, with: {action: list}}
      - id: page
        value: ${{ regex.extract(tabs.text, r'(?m)^- [0-9]+:.\(current\) \[\]\((\S+)\)$').orValue('unknown') }}
    destructiveWhen: args.accept && !(regex.extract(page, vars.host).orValue('') in vars.hosts)
    impact:
      page: ${{ page }}
      dialog: ${{ regex.extract(tabs.text, r'(?s)Modal state\n- \[(.*)\]:.can be handled').orValue('') }}
    touches: "'page:' + page"
