ssl2_test(ledger_test ssl2_ledger)
