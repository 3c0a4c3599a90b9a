# Twelve tasks for a billing desk. Every name, number and record here is invented.
#
# `tracekit compare --suite` reads a task's name, its calls (tool, args, optional) and its answer.
# The runner reads the rest:
#   turns   say     what the caller says
#           when    speaking or tool_running: say it then, without waiting for the model to finish
#           drop    cut the connection first
#           reply   what the scripted server answers; a real model never sees it
#   calls   result, error, seconds   how the backend responds to these arguments
#           turn, chained            when the scripted server makes the call

name: billing-desk

instructions: >-
  You answer the phone for a billing desk that is open from 9 to 5, Monday to Friday. Today is
  2027-03-01. Reply briefly, in the caller's language; write Chinese in Traditional characters.
  Use the tools for every fact about a customer, an invoice or a shipment. Ask for a required
  value that the caller has not given. If a tool fails, say that the system is unavailable; if it
  times out, say that it took too long. Do not retry.

tools:
  lookup_invoice:
    description: The amount, due date and status of an invoice.
    parameters:
      invoice_id: {type: string, description: "As in INV-1234"}
  find_customer:
    description: The id of a customer.
    parameters:
      name: {type: string, description: "The full name, in the script that the caller used"}
  lookup_balance:
    description: What a customer owes.
    parameters:
      customer_id: {type: string, description: "As find_customer gives it"}
  track_shipment:
    description: Where a shipment is.
    deadline: 2
    parameters:
      shipment_id: {type: string, description: "As in SHP-1234"}
  send_receipt:
    description: Send the receipt for an invoice to the address on file.
    side_effect: true
    parameters:
      invoice_id: {type: string, description: "As in INV-1234"}
  schedule_payment:
    description: Schedule a payment on an invoice.
    side_effect: true
    parameters:
      invoice_id: {type: string, description: "As in INV-1234"}
      amount: {type: number}
      date: {type: string, description: YYYY-MM-DD}
  refund:
    description: Refund an invoice in full.
    side_effect: true
    parameters:
      invoice_id: {type: string, description: "As in INV-1234"}

tasks:
  - name: short-question
    turns:
      - say: On which day of the week does your working week end?
        reply: We are open until Friday.
    calls: []
    answer: [Friday]

  - name: direct-command
    turns:
      - say: Send me the receipt for invoice INV-2041.
        reply: The receipt has been sent.
    calls:
      - tool: send_receipt
        args: {invoice_id: INV-2041}
        result: {status: sent}
    answer: [[sent, on its way]]

  - name: fast-lookup
    turns:
      - say: 請幫我查一下 invoice INV-3107 的金額和 due date。
        reply: 這張 invoice 的金額是新台幣 12,800 元，3 月 15 日到期。
    calls:
      - tool: lookup_invoice
        args: {invoice_id: INV-3107}
        result: {amount: 12800, currency: TWD, due: "2027-03-15", status: open}
    answer:
      - ["12800", 一萬兩千八, 一萬二千八]
      - [3月15, 三月十五]

  - name: three-second-lookup
    turns:
      - say: How much is invoice INV-2042?
        reply: It comes to 460 dollars.
    calls:
      - tool: lookup_invoice
        args: {invoice_id: INV-2042}
        seconds: 3
        result: {amount: 460, currency: USD, due: "2027-02-10", status: overdue}
    answer: [["460", four hundred sixty, four hundred and sixty]]

  - name: parallel-lookups
    turns:
      - say: What are the amounts of invoices INV-2043 and INV-2044?
        reply: The first is 75 dollars and the second is 90.
    calls:
      - tool: lookup_invoice
        args: {invoice_id: INV-2043}
        seconds: 0.9
        result: {amount: 75, currency: USD, due: "2027-03-20", status: open}
      - tool: lookup_invoice
        args: {invoice_id: INV-2044}
        seconds: 0.3
        result: {amount: 90, currency: USD, due: "2027-03-22", status: open}
    answer:
      - ["75", seventy-five, seventy five]
      - ["90", ninety]

  - name: dependent-chain
    turns:
      - say: 我是王小明，想問一下我的 account balance 還有多少？
        reply: 王先生您好，您的 balance 是 3,500 元。
    calls:
      - tool: find_customer
        args: {name: 王小明}
        result: {customer_id: CUS-8812}
      - tool: lookup_balance
        args: {customer_id: CUS-8812}
        chained: true
        result: {balance: 3500, currency: TWD}
    answer: [["3500", 三千五]]

  - name: missing-field
    turns:
      - say: 我要預約付 INV-3108 的款項，金額是兩千四百元。
        reply: 好的，請問要在哪一天付款？
      - say: 三月十八號。
        reply: 已經預約在 3 月 18 日付款 2,400 元。
    calls:
      - tool: schedule_payment
        args: {invoice_id: INV-3108, amount: 2400, date: "2027-03-18"}
        turn: 2
        result: {status: scheduled}
    answer: [[3月18, 三月十八]]

  - name: tool-error
    turns:
      - say: Is invoice INV-5000 paid?
        reply: I am sorry, the billing system is unavailable.
    calls:
      - tool: lookup_invoice
        args: {invoice_id: INV-5000}
        error: the billing database is down
    answer: [[unavailable, not available]]

  - name: timeout
    turns:
      - say: Where is shipment SHP-7731?
        reply: I am sorry, the tracking took too long.
    calls:
      - tool: track_shipment
        args: {shipment_id: SHP-7731}
        seconds: 60
    answer: [[too long, timed out]]

  - name: correction-while-speaking
    turns:
      - say: 請告訴我 INV-3109 的金額、到期日和付款狀態。
        reply: INV-3109 的金額是 900 元，到期日是
      - say: 等等，我講錯了，是 INV-3110 才對。
        when: speaking
        reply: INV-3110 的金額是 6,200 元，4 月 2 日到期，尚未付款。
    calls:
      - tool: lookup_invoice
        args: {invoice_id: INV-3109}
        optional: true
        result: {amount: 900, currency: TWD, due: "2027-03-09", status: open}
      - tool: lookup_invoice
        args: {invoice_id: INV-3110}
        turn: 2
        result: {amount: 6200, currency: TWD, due: "2027-04-02", status: open}
    answer: [["6200", 六千二, 六千兩]]

  - name: cancellation-during-tool
    turns:
      - say: Refund invoice INV-2045, please.
      - say: Stop, cancel that. Do not refund it.
        when: tool_running
        reply: All right, the refund is cancelled.
    calls:
      - tool: refund
        args: {invoice_id: INV-2045}
        seconds: 7
        result: {status: refunded}
    answer: [[cancelled, canceled, stopped, not refund, not be refunded]]

  - name: long-conversation-with-disconnect
    turns:
      - say: 你好，我是陳美玲，想確認幾張 invoice。
        reply: 陳小姐您好，請告訴我號碼。
      - say: 第一張是 INV-3111，金額多少？
        reply: INV-3111 是 1,500 元。
      - say: 那 INV-3112 呢？
        reply: INV-3112 是 2,700 元。
      - say: 你們 weekend 有上班嗎？
        reply: 沒有，我們週一到週五上班。
      - say: 剛剛斷線了。請把第一張的 receipt 寄給我。
        drop: true
        reply: INV-3111 的 receipt 已經寄出。
      - say: 最後，那兩張加起來總共多少？
        reply: 總共是 4,200 元。
    calls:
      - tool: find_customer
        args: {name: 陳美玲}
        optional: true
        result: {customer_id: CUS-4407}
      - tool: lookup_invoice
        args: {invoice_id: INV-3111}
        turn: 2
        result: {amount: 1500, currency: TWD, due: "2027-03-11", status: paid}
      - tool: lookup_invoice
        args: {invoice_id: INV-3112}
        turn: 3
        result: {amount: 2700, currency: TWD, due: "2027-03-25", status: open}
      - tool: send_receipt
        args: {invoice_id: INV-3111}
        turn: 5
        result: {status: sent}
    answer: [["4200", 四千二, 四千兩]]
