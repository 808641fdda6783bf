"""What hwgen tells people about models, designs and results."""
