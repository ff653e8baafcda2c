# For npm's chrome-devtools-mcp.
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
      - self.take_*
      - self.get_network_request
      - self.evaluate_script
      - self.lighthouse_audit
      - self.performance_st*_trace
      - self.screencast_start
    when: args.exists(name, name.matches('^(filePath|.*FilePath|outputDirPath)$'))
    risk: destructive
    reason: Given a path, it replaces that file.
  - tools:
      - self.list_*
      - self.get_*
      - self.take_snapshot
      - self.take_screenshot
      - self.performance_analyze_insight
      - self.select_page
      - self.wait_for
    risk: read
  - tools: self.evaluate_script
    when: args.?function.orValue('') == vars.describe && !has(args.sourcePath)
    risk: read
  - tools: self.navigate_page
    when: has(args.initScript)
    risk: destructive
  - tools: [self.navigate_page, self.new_page]
    when: >-
      !has(args.url) || args.url == 'about:blank' || regex.extract(args.url, vars.host).orValue('') in vars.hosts
    risk: reversible
    gate: allow
  - tools: [self.navigate_page, self.new_page]
    when: args.url.matches('^https?://')
    risk: reversible
  - tools:
      - self.hover
      - self.resize_page
      - self.emulate
      - self.close_page
      - self.lighthouse_audit
      - self.performance_st*_trace
      - self.screencast_*
    risk: reversible
    gate: allow
  # Below, these turn out to be destructive unless the page is local.
  - tools: [self.click, self.fill, self.fill_form, self.drag, self.press_key, self.type_text, self.handle_dialog]
    risk: reversible
    gate: allow
  - tools: [self.navigate_page, self.new_page, self.evaluate_script, self.set_logpoints, self.upload_file, self.take_heapsnapshot]
    risk: destructive

tools:
  self.click: &act
    plan:
      - {id: targets, value: [["${{ args.uid }}"]]}
      - &look
        id: seen
        forEach: targets
        call: self.evaluate_script
        with:
          pageId: ${{ args.pageId }}
          args: ${{ item }}
          function: ${{ vars.describe }}
          dialogAction: dismiss
          waitForStableDom: false
      - &parse
        id: elements
        value: >-
          ${{ seen.map(each, fromJson(regex.extract(each.text, r'(?m)^```json\n(\{.*\})$').value())) }}
    # Cutonce's console is on a local host too, and no agent may press its buttons.
    destructiveWhen: >-
      elements.exists(each, each.?title.orValue('').endsWith('· Cutonce') || ['page', 'frame', 'leadsTo'].exists(key,
        key in each && !(regex.extract(each[key], vars.host).orValue('') in vars.hosts)))
    impact: ${{ elements }}
    touches: "'page:' + elements[0].page"
  self.fill: *act
  self.drag:
    <<: *act
    plan: [{id: targets, value: [["${{ args.from_uid }}"], ["${{ args.to_uid }}"]]}, *look, *parse]
  self.fill_form:
    <<: *act
    plan: [{id: targets, value: "${{ args.elements == [] ? [[]] : args.elements.map(each, [each.uid]) }}"}, *look, *parse]
  self.press_key: &focused
    <<: *act
    plan: [{id: targets, value: [[]]}, *look, *parse]
  self.type_text: *focused

  # No script runs while a dialog is open. A page's title may hold an address too, so all in its line must be local.
  self.handle_dialog:
    plan:
      - {id: pages, call: self.list_pages}
      - id: page
        value: ${{ regex.extractAll(pages.text, '(?m)^' + string(args.pageId) + ':.(.*)').join(' ') }}
      - id: addresses
        value: ${{ regex.extractAll(page, r'[a-z-]+://[^\s)]*') }}
    destructiveWhen: >-
      args.action == 'accept'
      && (addresses == [] || addresses.exists(each, !(regex.extract(each, vars.host).orValue('') in vars.hosts)))
    impact:
      page: ${{ page.replace(' [selected]', '') }}
      dialog: ${{ regex.extract(pages.text, r'(?s)Open dialog\n(.*)\.\nCall handle_dialog').orValue('') }}
    touches: addresses.map(each, 'page:' + each)
