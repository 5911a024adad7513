-- Whoever is deactivated already must not get their sessions back either.
INSERT INTO console_accessloss (user_id) SELECT id FROM auth_user WHERE NOT (is_active AND is_staff);
